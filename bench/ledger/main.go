//go:build linux

// Ledger measures `tollbar ledger verify` on 100,000 records and on 1,000,000.
// Its argument is the binary.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	small, large  = 100_000, 1_000_000
	perCheckpoint = 1000
)

func main() {
	dir := kit.Must(os.MkdirTemp("", "ledger"))
	defer os.RemoveAll(dir)
	state, export, checkpoint, key := filepath.Join(dir, "state"), filepath.Join(dir, "export"), filepath.Join(dir,
		"checkpoint"), filepath.Join(dir, "key")
	times := map[string]time.Duration{}
	for _, size := range []int64{small, large} {
		grow(state, size)
		for _, name := range []string{export, checkpoint, key} {
			run(name, "ledger", filepath.Base(name), "--state", state)
		}
		for _, source := range [][2]string{{"--state", state}, {"--file", export}} {
			took, megabytes := run(os.DevNull, "ledger", "verify", source[0], source[1], "--checkpoint",
				checkpoint, "--key", key)
			if size == small {
				times[source[0]] = took
			}
			fmt.Printf("%-8s %9d records  %5.1f s  %5.2f x  %3d MB\n",
				source[0], size, took.Seconds(), float64(took)/float64(times[source[0]]), megabytes)
		}
	}
}

// grow appends records of the size that an allowed refund has.
func grow(location string, size int64) {
	ctx := context.Background()
	s := kit.Must(store.Open(ctx, location, time.Now, nil))
	defer s.Close()
	ring := &keys.Ring{Store: s, Dir: filepath.Join(location, "keys")}
	for last := int64(0); last < size; last = kit.Must(ring.Checkpoint(ctx)).Size {
		if last > 0 { // the first checkpoint adds the key
			kit.Fill(s, min(last+perCheckpoint, size))
		}
	}
}

func run(output string, args ...string) (took time.Duration, megabytes int64) {
	out := kit.Must(os.Create(output))
	defer out.Close()
	cmd := exec.Command(os.Args[1], args...)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	start := time.Now()
	kit.Must(0, cmd.Run())
	return time.Since(start), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024 / 1e6
}
