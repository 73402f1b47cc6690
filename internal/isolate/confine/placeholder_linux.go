package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/isolate/confine/helper"
)

// reserver makes placeholders, and gives the janitor the lock of each folder that may hold one.
type reserver struct {
	janitor helper.Channel
	locked  map[string]int
}

// reserve makes sure that each path to be mounted on exists, and stays until the run has ended.
func (l *Layout) reserve(janitor helper.Channel) error {
	v := reserver{janitor: janitor, locked: map[string]int{}}
	defer func() {
		for _, fd := range v.locked {
			_ = unix.Close(fd)
		}
	}()
	for _, r := range l.rules {
		root := l.rootOf(r.Path)
		if r.missing && (r.Access == Writable || r.IsMade && root == "") {
			if err := create(r); err != nil {
				return fmt.Errorf("%s is to be writable, but cannot be made: %w", r.Path, err)
			}
			continue
		}
		isCovered := r.Access == Private || r.Access >= Protected || r.Content != nil
		if root == "" || root == r.Path || !isCovered {
			continue
		}
		if err := v.place(root, r); err != nil {
			return fmt.Errorf("%s cannot be protected: %w; its folder must be yours, and on a Linux file system",
				r.Path, err)
		}
	}
	return nil
}

// create makes a rule's folder, or its empty file.
func create(r Rule) error {
	if r.IsFolder {
		return os.MkdirAll(r.Path, 0o700)
	}
	if err := os.MkdirAll(filepath.Dir(r.Path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(r.Path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// place makes a placeholder for a rule's path, unless something is there.
func (v *reserver) place(root string, r Rule) error {
	parent, err := v.lock(root, filepath.Dir(r.Path))
	if err != nil {
		return err
	}
	name := filepath.Base(r.Path)
	switch {
	case r.IsFolder:
		err = unix.Mkdirat(parent, name, unix.S_ISVTX|0o755)
	case r.blank == nil:
		err = unix.Mknodat(parent, name, unix.S_IFSOCK|unix.S_ISVTX, 0)
	default:
		err = writeWhole(parent, name, r.blank)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// writeWhole makes a file that has its text from the first, since Git outside stops at an empty `commondir`.
func writeWhole(parent int, name string, text []byte) error {
	if unix.Faccessat(parent, name, unix.F_OK, 0) == nil {
		return nil
	}
	const mode = unix.S_ISVTX | 0o644
	fd, err := unix.Openat(parent, ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	isNamed := errors.Is(err, unix.EOPNOTSUPP)
	if isNamed {
		fd, err = unix.Openat(parent, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	}
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, text); err != nil || isNamed {
		return err
	}
	return unix.Linkat(unix.AT_FDCWD, helper.PathOfFD(fd), parent, name, unix.AT_SYMLINK_FOLLOW)
}

// lock takes the shared lock of each folder from root down to dir, making those that are missing, and returns the last.
func (v *reserver) lock(root, dir string) (fd int, err error) {
	if fd, isLocked := v.locked[dir]; isLocked {
		return fd, nil
	}
	parent, name := unix.AT_FDCWD, dir
	if dir != root {
		if parent, err = v.lock(root, filepath.Dir(dir)); err != nil {
			return 0, err
		}
		name = filepath.Base(dir)
		if err := unix.Mkdirat(parent, name, unix.S_ISVTX|0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return 0, err
		}
	}
	fd, err = unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	v.locked[dir] = fd
	if err := lockShared(fd, dir); err != nil {
		return 0, err
	}
	return fd, v.janitor.Send(helper.WordFolder, "", fd)
}

// lockShared waits for a shared lock. A janitor holds the exclusive one only for a moment.
func lockShared(fd int, path string) error {
	end := time.Now().Add(10 * time.Second)
	for {
		err := unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		if time.Now().After(end) {
			return fmt.Errorf("another program has locked %s", path)
		}
		time.Sleep(2 * time.Millisecond)
	}
}
