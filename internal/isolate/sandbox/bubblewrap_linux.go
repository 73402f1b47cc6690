package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/policy/settings"
)

// bubblewrap returns the command that runs a job under bwrap. The caller closes its ExtraFiles, even with an error.
func (s *Settings) bubblewrap(program, dir string, job Job) (*exec.Cmd, error) {
	id, size := strconv.Itoa(nobody), strconv.Itoa(tmpSize)
	cmd := exec.Command(program,
		"--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session", "--clearenv",
		"--cap-drop", "ALL", "--uid", id, "--gid", id, "--hostname", "sandbox", "--json-status-fd", "3",
		"--proc", "/proc", "--dev", "/dev", "--size", size, "--tmpfs", "/dev/shm", "--size", size, "--tmpfs", "/tmp",
		"--dir", "/input")
	if os.Geteuid() == 0 { // or the script would be root to the host's files, and exempt from RLIMIT_NPROC
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	command, noCommand := s.launcher()
	v, noView := s.view(job)
	status, err := os.Create(filepath.Join(dir, "status"))
	cmd.ExtraFiles = append(cmd.ExtraFiles, status)
	if err = errors.Join(err, noCommand, noView); err != nil {
		return cmd, err
	}
	for _, inside := range slices.Sorted(maps.Keys(v.binds)) {
		cmd.Args = append(cmd.Args, "--ro-bind", v.binds[inside], inside)
	}
	for inside, target := range v.links {
		cmd.Args = append(cmd.Args, "--symlink", target, inside)
	}
	for inside, content := range v.files {
		fd, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC)
		if err != nil {
			return cmd, err
		}
		file := os.NewFile(uintptr(fd), inside)
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		if _, err := file.WriteAt(content, 0); err != nil {
			return cmd, err
		}
		cmd.Args = append(cmd.Args, "--perms", "0444", "--file", strconv.Itoa(2+len(cmd.ExtraFiles)), inside)
	}
	cmd.Args = append(append(cmd.Args, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp", "--"),
		command...)
	return cmd, nil
}

// bubblewrapFailure returns an error unless bwrap reported the script's exit, in a file out of the script's reach.
func bubblewrapFailure(dir string) error {
	if status, _ := os.ReadFile(filepath.Join(dir, "status")); !bytes.Contains(status, []byte(`"exit-code"`)) {
		return fmt.Errorf("%s ended without saying how the script did", settings.Bubblewrap)
	}
	return nil
}
