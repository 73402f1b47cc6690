package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/sqlitefile"
	"github.com/tollbar/tollbar/internal/testkit"
)

const numbers Table[int] = "number"

func open(t *testing.T, location string) Store {
	t.Helper()
	s, err := Open(t.Context(), location, time.Now)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, s.Close()) })
	return s
}

func increment(tx Tx) error {
	n, _, err := numbers.Get(tx, "", "n")
	if err != nil {
		return err
	}
	last, err := tx.LastRecord()
	return errors.Join(err, numbers.Put(tx, "", "n", n+1), tx.Append(Record{Number: last + 1, Header: []byte("h"), Hash: []byte("#")}))
}

// TestContract holds for any Store.
func TestContract(t *testing.T) {
	for _, location := range []string{InMemory, filepath.Join(t.TempDir(), "a ?#% folder")} {
		s := open(t, location)
		t.Run("a failed change spoils no other", func(t *testing.T) { testIsolation(t, s) })
		t.Run("a scan is ordered, and stays in its scope", func(t *testing.T) { testScan(t, s) })
	}
}

func testIsolation(t *testing.T, s Store) {
	var all sync.WaitGroup
	for i := range 90 {
		all.Go(func() {
			err := s.Update(t.Context(), Durability(i%2), func(tx Tx) error {
				err := increment(tx)
				switch i % 3 {
				case 1:
					return errors.New("no")
				case 2:
					panic("no")
				}
				return err
			})
			if (err == nil) != (i%3 == 0) {
				t.Errorf("change %d: %v", i, err)
			}
		})
	}
	all.Wait()
	n, _, err := numbers.Get(s.View(t.Context()), "", "n")
	testkit.Check(t, err)
	records, err := s.View(t.Context()).Records(0, 100)
	if err != nil || n != 30 || len(records) != 30 || records[29].Number != 30 {
		t.Errorf("%d increments and %d records: %v", n, len(records), err)
	}
}

func testScan(t *testing.T, s Store) {
	testkit.Check(t, s.Update(t.Context(), Synced, func(tx Tx) (err error) {
		for i := 50; i > 0; i-- {
			err = errors.Join(err, numbers.Put(tx, "a", fmt.Sprintf("%02d", i), i), numbers.Put(tx, "ab", fmt.Sprint(i), 1000))
		}
		return errors.Join(err, numbers.Delete(tx, "a", "50"))
	}))
	last := 10
	testkit.Check(t, numbers.Each(s.View(t.Context()), "a", "10", func(_ string, n int) bool {
		last++
		return n == last
	}))
	if last != 49 {
		t.Errorf("the scan ended at %d", last)
	}
}

type countingTx struct {
	batches *[]string
	kind    Durability
	release chan struct{}
}

func (c countingTx) commit(jobs []*job) error {
	<-c.release
	*c.batches = append(*c.batches, fmt.Sprint(len(jobs), c.kind == Synced))
	return nil
}

func TestWaitingChangesShareOneSyncedCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches []string
		release := make(chan struct{})
		b := &batcher{turn: make(chan struct{}, 1), begin: func(_ context.Context, kind Durability) (transaction, error) {
			return countingTx{&batches, kind, release}, nil
		}}
		var all sync.WaitGroup
		for _, durability := range []Durability{Written, Written, Synced, Written} {
			all.Go(func() { testkit.Check(t, b.update(t.Context(), durability, nil)) })
			synctest.Wait()
		}
		close(release)
		if all.Wait(); fmt.Sprint(batches) != "[1 false 3 true]" {
			t.Errorf("got %v", batches)
		}
	})
}

func TestSyncedCommitsAskSQLiteToSync(t *testing.T) {
	s := open(t, t.TempDir())
	for _, c := range []struct {
		durability Durability
		level      int
	}{{Synced, 2}, {Written, 1}, {Synced, 2}} {
		var level int
		testkit.Check(t, s.Update(t.Context(), c.durability, func(tx Tx) error {
			return tx.(*sqliteTx).tx.QueryRow("PRAGMA synchronous").Scan(&level)
		}))
		if level != c.level {
			t.Errorf("durability %d ran at level %d", c.durability, level)
		}
	}
}

func TestALockedStateGivesUpAtTheDeadline(t *testing.T) {
	dir := t.TempDir()
	holder, waiter := open(t, dir), open(t, dir)
	testkit.Check(t, holder.Update(t.Context(), Synced, func(Tx) error {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if err := waiter.Update(ctx, Synced, increment); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		return nil
	}))
	testkit.Check(t, waiter.Update(t.Context(), Synced, increment))
	if n, _, _ := numbers.Get(holder.View(t.Context()), "", "n"); n != 1 {
		t.Errorf("%d changes ran; the one that gave up must not", n)
	}
}

func TestMigrations(t *testing.T) {
	dir := t.TempDir()
	testkit.Check(t, open(t, dir).Update(t.Context(), Synced, increment))
	db, err := sqlitefile.Open(filepath.Join(dir, FileName), "")
	testkit.Check(t, err)
	defer db.Close()
	later := fstest.MapFS{
		"migrations/0001.sql": {Data: []byte("this one has been applied")},
		"migrations/0002.sql": {Data: []byte("CREATE TABLE later (n)")},
		"migrations/0003.sql": {Data: []byte("broken")},
	}
	if migrate(t.Context(), db, later) == nil {
		t.Fatal("a broken migration passed")
	}
	if n, _, err := numbers.Get(open(t, dir).View(t.Context()), "", "n"); n != 1 {
		t.Fatalf("a failed migration changed the state: %v", err)
	}
	delete(later, "migrations/0003.sql")
	testkit.Check(t, migrate(t.Context(), db, later))
	if _, err := Open(t.Context(), dir, time.Now); err == nil || !strings.Contains(err.Error(), "upgrade Tollbar") {
		t.Errorf("a newer format: %v", err)
	}
}

func TestStateIsPrivateAndDamageIsKept(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	testkit.Check(t, open(t, dir).Update(t.Context(), Synced, increment))
	files, _ := filepath.Glob(dir + "/*")
	for _, path := range append(files, dir) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", path, err)
		}
	}
	junk := strings.Repeat("not a database ", 100)
	damaged := testkit.Files(t, FileName, junk)
	_, err := Open(t.Context(), damaged, time.Now)
	if kept, _ := os.ReadFile(filepath.Join(damaged, FileName)); err == nil || string(kept) != junk {
		t.Errorf("a damaged state: %v", err)
	}
}
