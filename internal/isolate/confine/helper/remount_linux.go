package helper

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// bubblewrap cannot mount on a symbolic link. And a mount is lost when its path is replaced from outside, which is how
// editors and Git save a file. So one thread of the init keeps the right to mount, and covers both cases.

// InitCapabilities hold only in the run's own namespaces, and the program gets none of them.
var InitCapabilities = []string{"CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_SETPCAP"}

// removalGrace is how long a protected path may be missing, as it is while some editors save it.
const removalGrace = 500 * time.Millisecond

// Watched is a path whose mount must be renewed if it is replaced.
type Watched struct {
	Path     string
	IsHidden bool
	// MustExist says that the program could make the path, if someone removed it.
	MustExist bool
}

// keeper renews mounts. Its methods run on the one thread that can.
type keeper struct {
	noMounts error // why it cannot, as where AppArmor withholds capabilities
	inotify  int
	byFolder map[int32][]Watched
}

// keepMounts starts the keeper, and moves this thread into the mount namespace that it looks after.
func keepMounts(c Channel, config InitConfig) error {
	namespace := NoFD
	ready := make(chan error)
	go func() {
		runtime.LockOSThread()
		k := &keeper{noMounts: unix.Unshare(unix.CLONE_NEWNS), byFolder: map[int32][]Watched{}}
		err := k.start(config)
		if err == nil && k.noMounts == nil {
			namespace, err = unix.Open("/proc/thread-self/ns/mnt", unix.O_CLOEXEC, 0)
		}
		ready <- err
		if err == nil {
			_ = c.Send(WordFailed, "the program was ended, since "+k.watch().Error()+"; start it again", NoFD)
			os.Exit(2)
		}
	}()
	if err := <-ready; err != nil || namespace == NoFD {
		return err
	}
	defer unix.Close(namespace)
	return errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(namespace, unix.CLONE_NEWNS))
}

func (k *keeper) start(config InitConfig) (err error) {
	if k.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC); err != nil {
		return fmt.Errorf("protected files cannot be watched (%w); raise fs.inotify.max_user_instances", err)
	}
	for _, w := range config.Watched {
		const changes = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_DELETE | unix.IN_MOVED_FROM
		id, err := unix.InotifyAddWatch(k.inotify, filepath.Dir(w.Path), changes)
		if errors.Is(err, unix.ENOSPC) {
			return errors.New("protected files cannot be watched; raise fs.inotify.max_user_watches")
		} else if err == nil { // otherwise the program cannot see the folder either
			k.byFolder[int32(id)] = append(k.byFolder[int32(id)], w)
		}
	}
	for _, link := range config.Links {
		if err := k.cover(Watched{Path: link}); err != nil {
			return fmt.Errorf("the symbolic link %s leads to a protected path, and cannot be fixed in place (%w); "+
				"put the real file there", link, err)
		}
	}
	return nil
}

// watch renews mounts until one cannot be, and returns why.
func (k *keeper) watch() error {
	events := make([]byte, 64<<10)
	missingSince := map[string]time.Time{}
	for {
		wait := -1
		if len(missingSince) > 0 {
			wait = int(removalGrace.Milliseconds() / 5)
		}
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(k.inotify), Events: unix.POLLIN}}, wait); n > 0 {
			size, _ := unix.Read(k.inotify, events) // an interrupted read has no events
			for _, w := range k.changed(events[:max(size, 0)]) {
				delete(missingSince, w.Path)
				err := k.cover(w)
				if errors.Is(err, unix.ENOENT) && w.MustExist {
					missingSince[w.Path] = time.Now()
				} else if err != nil && !errors.Is(err, unix.ENOENT) {
					return fmt.Errorf("%s was replaced, and could not be protected again (%w)", w.Path, err)
				}
			}
		}
		for path, since := range missingSince {
			if time.Since(since) > removalGrace {
				return fmt.Errorf("%s was removed from outside, so it was protected no longer", path)
			}
		}
	}
}

// changed returns the watched paths that some events of inotify name.
func (k *keeper) changed(events []byte) (found []Watched) {
	for len(events) >= unix.SizeofInotifyEvent {
		var e unix.InotifyEvent
		_, _ = binary.Decode(events, binary.NativeEndian, &e)
		end := unix.SizeofInotifyEvent + int(e.Len)
		name := unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end])
		events = events[end:]
		for id, all := range k.byFolder {
			for _, w := range all {
				if e.Mask&unix.IN_Q_OVERFLOW != 0 || id == e.Wd && filepath.Base(w.Path) == name {
					found = append(found, w)
				}
			}
		}
	}
	return found
}

// cover makes a path read-only or hides it, unless it has a mount.
func (k *keeper) cover(w Watched) error {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, w.Path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat); err != nil {
		return err
	}
	isFolder := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	if stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return nil
	}
	if k.noMounts != nil {
		return k.noMounts
	}
	if w.IsHidden && isFolder {
		return unix.Mount("tmpfs", w.Path, "tmpfs", unix.MS_RDONLY, "mode=0")
	}
	source := w.Path
	if w.IsHidden {
		source = os.DevNull
	}
	const clone = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_SYMLINK_NOFOLLOW | unix.AT_RECURSIVE
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, clone)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	closed := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, closed); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, w.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
