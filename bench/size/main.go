//go:build linux

// Size gives `tollbar check` larger and larger events, each in a new process,
// and then events past the limits, with its memory capped. Its argument is the binary.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/event"
)

const (
	mib    = 1 << 20
	rounds = 3

	policy = `
version: 1
screen: {arguments: {secrets: deny}, result: {secrets: redact, cards: redact}}
tools: {save: {schema: {type: object, properties: {v: {}}}, rules: [{name: given, require: has(args.v)}]}}`
	start = `{"id":1,"tool":"save","arguments":{"v":`
	prose = "The parcel left the depot on Monday, and came two days later. "
)

// shape is an event with a part that repeats.
type shape struct{ name, head, part, tail string }

var (
	text    = shape{"one text", start + `"`, prose, `"}}`}
	rows    = shape{"small objects", start + `[`, differentRows(), `0]}}`}
	numbers = shape{"one-digit numbers", start + `[`, "1,", `0]}}`}
	tiny    = shape{"tiny objects", start + `[`, `{"a":1},`, `0]}}`}
	result  = shape{"a result's text", `{"type":"result","id":0,"result":"`, prose, `"}`}
	nesting = shape{"nesting", start, "[", ""}
	digits  = shape{"one number", start, "1", "}}"}
)

// differentRows returns about 200 KB of objects, no two of which have the same values.
func differentRows() string {
	var text strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&text, `{"sku":"d%d","count":%d,"price":%d.5},`, i, i, i)
	}
	return text.String()
}

func main() {
	dir := kit.Must(os.MkdirTemp("", "size"))
	defer os.RemoveAll(dir)
	kit.Must(0, os.WriteFile(filepath.Join(dir, "tollbar.yaml"), []byte(policy), 0o600))

	fmt.Println("Time, and memory beyond a small event's, also against the event's size; " +
		"then each for a byte, against a tenth of the size")
	_, idle := measure(dir, text, 100, "unlimited", event.OK)
	var atLimit time.Duration
	for _, c := range []struct {
		shape
		size int // just inside sizes.event or sizes.values
	}{{text, 16*mib - 100}, {result, 16*mib - 100}, {rows, 10 * mib}, {numbers, 1_990_000}, {tiny, 3_990_000}} {
		var first [2]float64
		for _, size := range []int{c.size / 10, c.size} {
			took, peak := measure(dir, c.shape, size, "unlimited", event.OK)
			each := [2]float64{took.Seconds() / float64(size), float64(peak-idle) * 1e6 / float64(size)}
			if size < c.size {
				first = each
			} else if c.shape == text {
				atLimit = took
			}
			fmt.Printf("%-18s %4.1f MiB %6d ms %4d MB %3.0f x  %.2f x  %.2f x\n",
				c.name, float64(size)/mib, took.Milliseconds(), peak-idle, each[1], each[0]/first[0], each[1]/first[1])
		}
	}

	fmt.Println("Refusals under a cap of 256 MB: time, against a text of 16 MiB that is allowed; all memory")
	for _, c := range []struct {
		shape
		size int
	}{{text, 17}, {numbers, 15}, {rows, 15}, {text, 1024}, {nesting, 15}, {digits, 15}} {
		took, peak := measure(dir, c.shape, c.size*mib, fmt.Sprint(256_000_000/1024), event.RequestInvalid)
		fmt.Printf("%-18s %4d MiB %6d ms  %.2f x %4d MB\n",
			c.name, c.size, took.Milliseconds(), float64(took)/float64(atLimit), peak)
	}
}

func measure(dir string, s shape, size int, capKiB string, want event.Reason) (took time.Duration, peakMB int) {
	var times []time.Duration
	var peaks []int
	for range rounds {
		state := kit.Must(os.MkdirTemp(dir, ""))
		cmd := exec.Command("sh", "-c", `ulimit -d "$1" && exec "$0" check --state "$2"`,
			kit.Must(filepath.Abs(os.Args[1])), capKiB, state)
		cmd.Dir, cmd.Stderr = dir, os.Stderr
		in, out := kit.Must(cmd.StdinPipe()), bufio.NewReader(kit.Must(cmd.StdoutPipe()))
		kit.Must(0, cmd.Start())
		exchange(in, out, shape{head: `{"id":0,"tool":"save","arguments":{"v":"`, part: prose, tail: `"}}`}, 100,
			event.OK)
		times, peaks = append(times, exchange(in, out, s, size, want)), append(peaks, kit.PeakMB(cmd))
		kit.Must(0, in.Close())
		_ = cmd.Wait() // a refusal makes it exit 1
		kit.Must(0, os.RemoveAll(state))
	}
	return kit.Median(times), kit.Median(peaks)
}

func exchange(in io.Writer, out *bufio.Reader, s shape, size int, want event.Reason) time.Duration {
	parts, block := size/len(s.part), []byte(strings.Repeat(s.part, mib/len(s.part)))
	began := time.Now()
	kit.Must(io.WriteString(in, s.head))
	for left := parts * len(s.part); left > 0; left -= len(block) {
		kit.Must(in.Write(block[:min(left, len(block))]))
	}
	kit.Must(io.WriteString(in, s.tail+"\n"))
	answer := kit.Must(out.ReadBytes('\n'))
	took := time.Since(began)
	var d event.Decision
	kit.Must(0, json.Unmarshal(answer, &d))
	if d.Reason != want {
		log.Fatalf("%s: %s: %s", s.name, d.Reason, d.Message)
	}
	return took
}
