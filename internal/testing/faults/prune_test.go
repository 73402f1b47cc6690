//go:build linux

package faults

import (
	"compress/gzip"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// Two replicas prune under load. Both are killed soon after one has begun to write an archive, or has published
// one whose records are still in the state.
func TestKillsDuringPruning(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, newState func() string) {
		state := newState()
		b := newPruningBank(t, state, t.TempDir())
		dice, d := b.dice(), connect(t, state)
		var replicas [2]*server
		var urls [len(replicas)]atomic.Value
		startAll := func() {
			replicas = [...]*server{b.start(), b.start()}
			for i, p := range replicas {
				urls[i].Store(p.url())
			}
		}
		startAll()
		b.load(b.overHTTP(func(dice *rand.Rand) string { return urls[dice.IntN(len(urls))].Load().(string) }))
		interrupted := 0
		for round := range size(2, 40) {
			b.awaitNewFile([]string{"*.partial", "*.gz"}[round%2])
			time.Sleep(time.Duration(dice.IntN(5000)) * time.Microsecond)
			for i, p := range replicas {
				urls[i].Store("")
				p.end(syscall.SIGKILL)
			}
			d.awaitOthers()
			interrupted += min(len(b.files("*.partial")), 1)
			testkit.Contains(t, b.run("ledger verify"), "Verified")
			b.checkSearches()
			startAll()
		}
		b.awaitNewFile("*.gz")
		b.settle(replicas[:]...)
		b.checkSearches()
		t.Logf("%d archives; %d kills left a draft", len(b.files("*.gz")), interrupted)
		if *long && interrupted == 0 {
			t.Error("no kill fell within the writing of an archive")
		}
	})
}

func TestAFullDiskDuringPruning(t *testing.T) {
	testkit.Slow(t)
	for name, hasState := range map[string]bool{"archives": false, "archives and state": true} {
		t.Run(name, func(t *testing.T) {
			disk, fill := smallDisk(t)
			state := t.TempDir()
			if hasState {
				state = filepath.Join(disk, "state")
			}
			b := newPruningBank(t, state, filepath.Join(disk, "archive"))
			dice, p := b.dice(), b.start()
			url := p.url()
			b.load(b.overHTTP(func(*rand.Rand) string { return url }))
			failures := func() int { return strings.Count(p.log.String(), "not pruned") }
			for range size(1, 10) {
				b.awaitNewFile("*.gz")
				before := failures()
				free := fill(p, dice.Int64N(2000))
				testkit.Eventually(t, "a pruning that fails", func() bool { return failures() > before })
				free()
			}
			b.awaitNewFile("*.gz")
			b.settle(p)
			b.checkSearches()
			if drafts := b.files("*.partial"); drafts != nil {
				t.Errorf("drafts are left: %v", drafts)
			}
		})
	}
}

// files returns the files in the folder of archives that match a pattern, in the order of their records.
func (b *bank) files(pattern string) []string {
	if b.archive == "" {
		return nil
	}
	paths, err := filepath.Glob(filepath.Join(b.archive, pattern))
	testkit.Check(b.t, err)
	return paths
}

// awaitNewFile waits for a file that is not yet in the folder of archives. It looks often, since a draft soon goes.
func (b *bank) awaitNewFile(pattern string) {
	b.t.Helper()
	before, deadline := b.files(pattern), time.Now().Add(time.Minute)
	isNew := func(path string) bool { return !slices.Contains(before, path) }
	for !slices.ContainsFunc(b.files(pattern), isNew) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for a new %s", pattern)
		}
		time.Sleep(time.Millisecond)
	}
}

// eachArchived visits the records of every archive, whether or not the state knows of it.
func (b *bank) eachArchived(visit func(*ledger.Record)) {
	for _, path := range b.files("*.gz") {
		file, err := os.Open(path)
		testkit.Check(b.t, err)
		unpacked, err := gzip.NewReader(file)
		testkit.Check(b.t, err)
		text, err := io.ReadAll(unpacked)
		testkit.Check(b.t, err)
		file.Close()
		for line := range strings.Lines(string(text)) {
			stored, err := ledger.ParseLine([]byte(line))
			if err != nil {
				continue // a receipt
			}
			r, err := ledger.Open(stored)
			testkit.Check(b.t, err)
			visit(&r)
		}
	}
}

// checkSearches compares what the index finds with an export, which does not use it. No gate may be running.
func (b *bank) checkSearches() {
	b.t.Helper()
	var all []ledger.Record
	for line := range strings.Lines(b.run("ledger export")) {
		if stored, err := ledger.ParseLine([]byte(line)); err == nil {
			r, err := ledger.Open(stored)
			testkit.Check(b.t, err)
			all = append(all, r)
		}
	}
	isPayment := func(r ledger.Record) bool { return r.Tool == "pay" && r.Decision == event.Allow }
	for flags, fits := range map[string]func(ledger.Record) bool{
		"":                            func(ledger.Record) bool { return true },
		"--tool pay --decision allow": isPayment,
	} {
		var got, want []int64
		eachLine(b.site, "ledger show --json "+flags, func(r *ledger.Shown) { got = append(got, r.ID) })
		for _, r := range all {
			if fits(r) {
				want = append(want, r.Number)
			}
		}
		if !slices.Equal(got, want) {
			b.t.Errorf("the search %q finds %v, want %v", flags, got, want)
		}
	}
}
