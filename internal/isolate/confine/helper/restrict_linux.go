package helper

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// restrict takes from this thread, and all that it starts, every capability and each way out that namespaces leave.
func restrict(canScope bool) error {
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("capabilities: %w", err)
	}
	if canScope {
		if err := scopeSockets(); err != nil {
			return fmt.Errorf("landlock: %w", err)
		}
	}
	if err := filterCalls(canScope); err != nil {
		return fmt.Errorf("seccomp: %w", err)
	}
	return nil
}

func dropCapabilities() error {
	// Where this is forbidden, no_new_privs still keeps the bounding set from giving any back.
	for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0) == nil; c++ {
	}
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
	)
}

// CanScopeSockets reports whether Landlock can tell a Unix socket that was made inside from one that was not.
func CanScopeSockets() bool {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && abi >= 9
}

// scopeSockets lets the program connect only to its own Unix sockets, and the hook's. A read-only mount does not stop
// a connection. Abstract sockets belong to the network namespace.
func scopeSockets() error {
	// Any ruleset forbids moving files between folders, unless it allows that by name.
	attr := unix.LandlockRulesetAttr{
		Handled_access_fs: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX | unix.LANDLOCK_ACCESS_FS_REFER,
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)),
		unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	err := errors.Join(
		allow(ruleset, "/", unix.LANDLOCK_ACCESS_FS_REFER),
		allow(ruleset, Socket, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX),
	)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func allow(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// auditArch has the architectures whose system calls the filter knows. Both are little-endian.
var auditArch = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// Offsets in the kernel's struct seccomp_data.
const (
	atCall      = 0
	atArch      = 4
	atFirstArg  = 16
	atSecondArg = 24
)

type filter = []bpf.Instruction

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func deny(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// when runs steps, which end in a verdict, if the loaded value passes a test.
func when(test bpf.JumpTest, value uint32, steps ...bpf.Instruction) filter {
	return append(filter{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(steps))}}, steps...)
}

// oneOf gives one verdict if the loaded value is in a list, and another if not.
func oneOf(values []uint32, listed, other bpf.Instruction) (f filter) {
	for _, value := range values {
		f = append(f, when(bpf.JumpEqual, value, listed)...)
	}
	return append(f, other)
}

// filterCalls forbids the kernel's keyrings, typing into a terminal, and the families of socket that no network
// namespace holds, such as vsock. Without Landlock, that includes every Unix socket but a connected pair.
func filterCalls(canScope bool) error {
	const x32Calls, socketType = 0x40000000, 0xf
	pass := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	families := []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	if canScope {
		families = append(families, unix.AF_UNIX)
	}
	f := append(filter{load(atArch)}, when(bpf.JumpNotEqual, auditArch[runtime.GOARCH], deny(unix.ENOSYS))...)
	f = append(append(f, load(atCall)), when(bpf.JumpGreaterOrEqual, x32Calls, deny(unix.ENOSYS))...)
	onCall := func(call uint32, loads filter, verdicts filter) {
		f = append(f, when(bpf.JumpEqual, call, append(loads, verdicts...)...)...)
	}
	onCall(unix.SYS_SOCKET, filter{load(atFirstArg)}, oneOf(families, pass, deny(unix.EAFNOSUPPORT)))
	onCall(unix.SYS_IOCTL, filter{load(atSecondArg)},
		oneOf([]uint32{unix.TIOCSTI, unix.TIOCLINUX}, deny(unix.EPERM), pass))
	if !canScope { // one of a pair of datagram sockets can still send to any path
		onCall(unix.SYS_SOCKETPAIR, filter{load(atSecondArg), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: socketType}},
			oneOf([]uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET}, pass, deny(unix.EAFNOSUPPORT)))
	}
	// io_uring makes sockets without a system call of their own.
	absent := []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY}
	raw, err := bpf.Assemble(append(f, oneOf(absent, deny(unix.ENOSYS), pass)...))
	if err != nil {
		return err
	}
	code := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		code[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Check says why the filter cannot be made on this machine.
func Check() error {
	if _, isKnown := auditArch[runtime.GOARCH]; !isKnown {
		return fmt.Errorf("`tollbar run` works only on amd64 and arm64, and this is %s", runtime.GOARCH)
	}
	return nil
}
