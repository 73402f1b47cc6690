package confine

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/isolate/confine/helper"
)

// bubblewrap is a command line of bwrap that is being put together.
type bubblewrap struct {
	*exec.Cmd
	sealed []string // folders in memory, to make read-only once all below them is mounted
	err    error
}

// findBubblewrap returns the path of bwrap. It finds where overlays can be used: a cache with none
// becomes read-only, and so is moved.
func (l *Layout) findBubblewrap() (string, error) {
	const install = "install bubblewrap 0.8 or later, as with `sudo apt install bubblewrap`"
	path, err := l.lookPath("bwrap")
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, install)
	}
	help, _ := exec.Command(path, "--help").Output() // a program that fails has no options
	if !bytes.Contains(help, []byte("--disable-userns")) {
		return "", fmt.Errorf("%s is too old; %s", path, install)
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	hasOverlays := err == nil && bytes.Contains(help, []byte("--tmp-overlay"))
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	for i, r := range l.rules {
		if !r.isMirrored && (r.Access != Scratch || !r.IsFolder) {
			continue
		}
		// The kernel refuses an overlay of a folder that has mounts below it.
		l.rules[i].canOverlay = hasOverlays && !hasMountBelow(string(mounts), escape.Replace(r.Path))
		if r.Access == Scratch && !l.rules[i].canOverlay {
			l.rules[i].Access = Readable
		}
	}
	return path, nil
}

func hasMountBelow(mountinfo, dir string) bool {
	for line := range strings.Lines(mountinfo) {
		if fields := strings.Fields(line); len(fields) > 4 && strings.HasPrefix(fields[4], dir+"/") {
			return true
		}
	}
	return false
}

func (b *bubblewrap) add(args ...string) { b.Args = append(b.Args, args...) }

// pass hands bwrap a file that holds data, and returns its number there.
func (b *bubblewrap) pass(data []byte) string {
	file, err := memoryFile(data)
	b.err = errors.Join(b.err, err)
	b.ExtraFiles = append(b.ExtraFiles, file)
	return strconv.Itoa(2 + len(b.ExtraFiles))
}

// command returns the command that starts the init, with its channel and its config. The caller closes the
// ExtraFiles, even after an error.
func (l *Layout) command(bwrap, shared string, control *os.File, encoded []byte) (*exec.Cmd, error) {
	b := &bubblewrap{Cmd: exec.Command(bwrap)}
	b.Dir, b.Env = "/", []string{helper.RoleVariable + "=init"}
	b.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // signals come through the supervisor
	b.ExtraFiles = []*os.File{control}
	b.pass(encoded)
	// In a user namespace of its own, the program could get rid of mount points, and then rename what they cover.
	b.add("--unshare-user", "--disable-userns", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts",
		"--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
	for _, name := range helper.InitCapabilities {
		b.add("--cap-add", name)
	}
	b.add("--ro-bind", "/", "/")
	// The kernel does not rename a folder that is a mount point anywhere in the namespace. These mounts are covered
	// by the writable ones, so files still move freely in and out of the folders.
	for _, dir := range l.pinned() {
		b.add("--tmpfs", dir)
	}
	// Root can write to /proc/sys with no capability.
	b.add("--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys")
	for i, r := range l.rules {
		b.sealParents(r, l.rules[:i])
		b.mount(r)
	}
	b.add("--ro-bind", shared, filepath.Dir(Socket))
	for _, dir := range b.sealed {
		b.add("--remount-ro", dir)
	}
	b.add("--chdir", "/", "--", l.program)
	return b.Cmd, b.err
}

// sealParents makes the folders read-only that lie between a private folder and a rule's path. Otherwise the program
// could rename them, and put files of its own where the host looks for its settings.
func (b *bubblewrap) sealParents(r Rule, mounted []Rule) {
	private := privateFolderOf(r.Path)
	if private == "" {
		return
	}
	first, _, isDeeper := strings.Cut(r.Path[len(private)+1:], "/")
	top := filepath.Join(private, first)
	isMounted := slices.ContainsFunc(mounted, func(above Rule) bool { return above.Path == top })
	if isDeeper && !isMounted && !slices.Contains(b.sealed, top) {
		b.add("--tmpfs", top)
		b.sealed = append(b.sealed, top)
	}
}

func (b *bubblewrap) mount(r Rule) {
	if r.Content == nil && r.missing && r.Access == Protected && !r.IsFolder && r.blank == nil {
		r.Content = emptySettings(r.Path)
	}
	switch {
	case r.isMirrored && r.canOverlay && within(r.Path, "/etc"):
		// The folder /etc has many entries, and no credentials to watch for.
		b.add("--overlay-src", r.Path, "--tmp-overlay", r.Path)
		b.sealed = append(b.sealed, r.Path)
	case r.isMirrored:
		b.mirror(r.Path)
	case r.copyPath != "":
		b.add("--bind", r.copyPath, r.Path)
	case r.Content != nil && r.Access == Scratch:
		b.add("--bind-data", b.pass(r.Content), r.Path)
	case r.Content != nil:
		b.add("--ro-bind-data", b.pass(r.Content), r.Path)
	case r.Access == Private:
		b.add("--perms", "1777", "--tmpfs", r.Path)
	case r.Access == Scratch:
		b.add("--overlay-src", r.Path, "--tmp-overlay", r.Path)
	case r.Access == Writable:
		b.add("--bind", r.Path, r.Path)
	case r.Access == Hidden && r.IsFolder:
		b.add("--perms", "0111", "--tmpfs", r.Path)
		b.sealed = append(b.sealed, r.Path)
	case r.Access == Hidden, r.missing && !r.IsFolder && r.blank == nil:
		b.add("--ro-bind", os.DevNull, r.Path) // the mount allows no devices, so opening it is denied
	default:
		b.add("--ro-bind", r.Path, r.Path)
	}
}

// mirror rebuilds a folder from its entries.
func (b *bubblewrap) mirror(dir string) {
	entries, err := os.ReadDir(dir)
	b.err = errors.Join(b.err, err)
	b.add("--tmpfs", dir)
	b.sealed = append(b.sealed, dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if target, err := os.Readlink(path); err == nil {
			b.add("--symlink", target, path)
		} else {
			b.add("--ro-bind-try", path, path)
		}
	}
}

// memoryFile returns a file with no name that holds data.
func memoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("data", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "data")
	_, err = file.WriteAt(data, 0)
	return file, err
}
