//go:build linux

package faults

import (
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAFullDisk(t *testing.T) {
	testkit.Slow(t)
	disk, fill := smallDisk(t)
	starve(t, filepath.Join(disk, "state"), fill)
}

// filler leaves a server only so many bytes to write, until free is called.
type filler func(p *server, spare int64) (free func())

// smallDisk returns a folder on a disk of its own. Where nothing may be mounted, it limits the size of files instead.
func smallDisk(t *testing.T) (disk string, fill filler) {
	disk = t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=48m"); err != nil {
		t.Logf("no tmpfs (%v), so the size of files is limited instead", err)
		return disk, limitFiles
	}
	t.Cleanup(func() { testkit.Check(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	return disk, func(_ *server, spare int64) (free func()) {
		ballast, err := os.Create(filepath.Join(disk, "ballast"))
		testkit.Check(t, err)
		defer ballast.Close()
		written, err := io.Copy(ballast, rand.NewChaCha8([32]byte{}))
		testkit.Refused(t, err, "no space left")
		testkit.Check(t, ballast.Truncate(written-spare))
		return func() { testkit.Check(t, os.Remove(ballast.Name())) }
	}
}

func TestFilesThatMayNotGrow(t *testing.T) { starve(t, t.TempDir(), limitFiles) }

// A trigger fails the writes to one table as a full disk would, so a batch breaks off between its statements.
func TestAFullDiskOnPostgres(t *testing.T) {
	state, turn := testkit.Database(t), 0
	d := connect(t, state)
	d.exec(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'`)
	starve(t, state, func(*server, int64) (free func()) {
		tables := []string{"records", "charges", "marks", "repeats", "counters", "approvals"}
		table := "tollbar_" + tables[turn%len(tables)]
		turn++
		d.exec("CREATE TRIGGER no_room BEFORE INSERT ON " + table + " EXECUTE FUNCTION no_room()")
		return func() { d.exec("DROP TRIGGER no_room ON " + table) }
	})
}

// limitFiles fails every write beyond the first bytes of a file.
func limitFiles(p *server, spare int64) (free func()) {
	var before unix.Rlimit
	pid := p.cmd.Process.Pid
	testkit.Check(p.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before))
	testkit.Check(p.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(spare), Max: before.Max}, nil))
	return func() { testkit.Check(p.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil)) }
}

// starve leaves a few bytes to spare each time, so that writes break off at different places.
func starve(t *testing.T, state string, fill filler) {
	b := newBank(t, state)
	dice, p := b.dice(), b.start()
	url := p.url()
	isReady := func() bool {
		return strings.HasPrefix(testkit.Request(http.DefaultClient, "GET", url+"/readyz", "", ""), "200")
	}
	b.load(b.overHTTP(func(*rand.Rand) string { return url }))
	for range size(2, 20) {
		b.await("allows while there is room", &b.allows, 10)
		free := fill(p, dice.Int64N(200_000))
		b.await("`unavailable` while there is none", &b.outages, 30)
		free()
	}
	b.settle()
	if testkit.Eventually(t, "readiness", isReady); b.losses.Load() > 0 {
		t.Errorf("%d events got no decision:\n%.2000s", b.losses.Load(), &p.log)
	}
}
