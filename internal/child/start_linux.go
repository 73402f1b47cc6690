package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// ownGroup also adopts orphans, since a container may have nobody to reap
// them, and has the kernel end the program if we are killed outright.
func ownGroup() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, they go to init
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
