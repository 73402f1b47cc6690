//go:build linux

// Ledger measures `tollbar ledger verify` on 100,000 records and on 1,000,000.
// Its argument is the binary.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/keys"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/store"
)

const (
	small, large  = 100_000, 1_000_000
	perCheckpoint = 1000
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	dir := must(os.MkdirTemp("", "ledger"))
	defer os.RemoveAll(dir)
	state, export, checkpoint, key := filepath.Join(dir, "state"), filepath.Join(dir, "export"), filepath.Join(dir, "checkpoint"), filepath.Join(dir, "key")
	times := map[string]time.Duration{}
	for _, size := range []int64{small, large} {
		grow(state, size)
		for _, name := range []string{export, checkpoint, key} {
			run(name, "ledger", filepath.Base(name), "--state", state)
		}
		for _, source := range [][2]string{{"--state", state}, {"--file", export}} {
			took, megabytes := run(os.DevNull, "ledger", "verify", source[0], source[1], "--checkpoint", checkpoint, "--key", key)
			if size == small {
				times[source[0]] = took
			}
			fmt.Printf("%-8s %9d records  %5.1f s  %5.2f x  %3d MB\n", source[0], size, took.Seconds(), float64(took)/float64(times[source[0]]), megabytes)
		}
	}
}

// grow appends records of the size that an allowed refund has.
func grow(location string, size int64) {
	ctx := context.Background()
	s := must(store.Open(ctx, location, time.Now, nil))
	defer s.Close()
	ring := &keys.Ring{Store: s, Dir: filepath.Join(location, "keys")}
	header := ledger.Header{Type: "call", Agent: "support", Tool: "issue_refund", Decision: event.Allow, Reason: event.OK, Policy: fmt.Sprintf("%064d", 0)}
	body := ledger.Body{
		User: "cust_402", Session: "hl36bnj6eqcmnjn5ralf5tru6b", Grants: []string{"refund"},
		Arguments: json.RawMessage(`{"order_id":"99281","item":"USB-C Dock","amount":29,"currency":"USD"}`),
		Charges:   []ledger.Charge{{Limit: "issue_refund/order-total", Counter: fmt.Sprintf("%040d", 0), Amount: "29"}},
	}
	for last := int64(0); last < size; last = must(ring.Checkpoint(ctx)).Size {
		must(0, s.Update(ctx, store.Written, func(tx store.Tx) (err error) {
			for number := last; last > 0 && err == nil && number < min(last+perCheckpoint, size); {
				number, err = ledger.Append(tx, header, body)
			}
			return err
		}))
	}
}

func run(output string, args ...string) (took time.Duration, megabytes int64) {
	out := must(os.Create(output))
	defer out.Close()
	cmd := exec.Command(os.Args[1], args...)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	start := time.Now()
	must(0, cmd.Run())
	return time.Since(start), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024 / 1e6
}
