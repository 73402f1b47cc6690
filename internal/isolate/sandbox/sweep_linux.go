package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	prefix     = "tollbar-run-"
	cgroupLink = "cgroup-" // begins the name of a link from a run's folder to where it has a cgroup
)

// makeLockedDir makes and locks a folder or a cgroup. The lock ends when we die, which is how sweep knows a leftover.
func makeLockedDir(parent string) (*os.File, error) {
	for range 10 {
		path := filepath.Join(parent, prefix+strings.ToLower(rand.Text()))
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		dir, err := lock(path)
		if err == nil {
			return dir, nil
		}
		os.Remove(path)
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) { // else a sweep came between
			return nil, err
		}
	}
	return nil, fmt.Errorf("could not lock a folder in %s", parent)
}

// lock opens and locks a folder. It must be our own user's, since anyone may put a name in /tmp.
func lock(path string) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var info fs.FileInfo
	info, err = dir.Stat()
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		err = fs.ErrPermission
	}
	if err == nil {
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	if err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// sweep removes what dead owners left in a folder.
func sweep(parent string, remove func(*os.File)) {
	entries, _ := os.ReadDir(parent) // a later run tries again
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			if dir, err := lock(filepath.Join(parent, entry.Name())); err == nil {
				remove(dir)
			}
		}
	}
}

// Sweep removes what the runs of a Tollbar that was killed have left.
func Sweep() {
	temp, _ := filepath.Abs(os.TempDir()) // Run reports that
	sweep(temp, func(dir *os.File) {
		killOrphans(dir.Name())
		for _, controller := range controllers { // its owner may have been in other cgroups than we are
			if parent, err := os.Readlink(filepath.Join(dir.Name(), cgroupLink+controller)); err == nil {
				sweep(parent, removeCgroup)
			}
		}
		removeFolder(dir)
	})
	for _, controller := range controllers {
		if parent, _ := cgroupParent(controller); parent != "" {
			sweep(parent, removeCgroup)
		}
	}
}

func removeFolder(dir *os.File) {
	defer dir.Close()
	// Newer builds of runsc leave this mount.
	_ = unix.Unmount(filepath.Join(dir.Name(), "state", "null-netns"), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	os.RemoveAll(dir.Name())
}

// removeCgroup removes a cgroup once the processes in it, which have been killed, are gone.
func removeCgroup(dir *os.File) {
	defer dir.Close()
	pollUntil(func() bool { return !errors.Is(unix.Rmdir(dir.Name()), unix.EBUSY) })
}

func pollUntil(holds func() bool) {
	for deadline := time.Now().Add(exitTimeout); !holds() && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}
