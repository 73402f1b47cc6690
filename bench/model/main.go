//go:build linux

// Model measures the model proxy: what it adds to the time of the first text,
// and the server's memory against the length of a text. Its argument is the binary.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
)

const (
	warmUp, rounds = 50, 1000

	policy = `
version: 1
models: {m: {url: %q}}
tools: {pay: {}}
`
	screening = "screen: {reply: {secrets: redact, cards: redact}}"
	// The model's name is how many chunks the provider is to send.
	request = `{"model":"%d","stream":true,"messages":[%s],` +
		`"tools":[{"type":"function","function":{"name":"pay","parameters":{"type":"object"}}}]}`
	prompt = `{"role":"user","content":"Tell me of meeting %d."}`
	text   = "The committee met on a Tuesday to go over the plans for the new hall, and agreed on most of them. "
	chunk  = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":%q},\"finish_reason\":%s}]}\n\n"
)

var chunksWanted = regexp.MustCompile(`[0-9]+`)

func provide(w http.ResponseWriter, r *http.Request) {
	chunks := kit.Must(strconv.Atoi(string(chunksWanted.Find(kit.Must(io.ReadAll(r.Body))))))
	w.Header().Set("Content-Type", "text/event-stream")
	for range chunks {
		fmt.Fprintf(w, chunk, text, "null")
		kit.Must(0, http.NewResponseController(w).Flush())
	}
	fmt.Fprintf(w, chunk+"data: [DONE]\n\n", "", `"stop"`)
}

// target is the provider, or a gate before it in a process of its own.
type target struct {
	name string
	kit.Server
	times []time.Duration
}

func startGate(name, parent, policy string) *target {
	dir := kit.Must(os.MkdirTemp(parent, "gate"))
	t := &target{name: name, Server: kit.Serve(os.Args[1], dir, dir, policy)}
	t.URL += "/models/m"
	return t
}

// ask reads a whole stream, and returns the time to its first text.
func (t *target) ask(messages string, chunks int) (first time.Duration) {
	r := kit.Must(http.NewRequest("POST", t.URL+"/chat/completions",
		strings.NewReader(fmt.Sprintf(request, chunks, messages))))
	r.Header = http.Header{"Authorization": {"Bearer " + t.Token}, "Content-Type": {"application/json"}}
	began, seen := time.Now(), 0
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		seen += strings.Count(lines.Text(), "committee")
		if seen > 0 && first == 0 {
			first = time.Since(began)
		}
	}
	kit.Must(0, response.Body.Close())
	if seen != chunks {
		log.Fatalf("%s: %s, with %d of %d chunks", t.name, response.Status, seen, chunks)
	}
	return first
}

func main() {
	provider := httptest.NewServer(http.HandlerFunc(provide))
	dir, plain := kit.Must(os.MkdirTemp("", "model")), fmt.Sprintf(policy, provider.URL)
	defer os.RemoveAll(dir)
	direct := &target{name: "direct", Server: kit.Server{URL: provider.URL}}
	gates := []*target{startGate("proxy", dir, plain), startGate("proxy, screened", dir, plain+screening)}

	fmt.Printf("Time to the first text, in ms, of %d interleaved requests\n", rounds)
	all := append([]*target{direct}, gates...)
	for i := range warmUp + rounds {
		for _, t := range all {
			t.times = append(t.times, t.ask(fmt.Sprintf(prompt, i), 3))
		}
	}
	for _, t := range all {
		t.times = slices.Sorted(slices.Values(t.times[warmUp:]))
		median := t.times[rounds/2]
		fmt.Printf("%-16s median %5.2f  added %5.2f  %4.1f x  10th and 90th percentiles %5.2f %5.2f\n",
			t.name, 1e3*median.Seconds(),
			1e3*(median-direct.times[rounds/2]).Seconds(), float64(median)/float64(direct.times[rounds/2]),
			1e3*t.times[rounds/10].Seconds(), 1e3*t.times[rounds*9/10].Seconds())
	}

	fmt.Println("The server's peak memory, in MB, after a text of 1, 5 and 25 MB")
	for _, t := range gates {
		fmt.Printf("%-16s", t.name)
		for _, size := range []int{1e6, 5e6, 25e6} {
			t.ask(fmt.Sprintf(prompt, size), size/len(text))
			fmt.Printf(" %4d", kit.PeakMB(t.Cmd))
		}
		fmt.Println()
		t.Stop()
	}
}
