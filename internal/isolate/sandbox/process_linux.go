package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// eachProcess visits the host's processes, with the text of one of their files.
func eachProcess(file string, visit func(pid int, text string)) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			visit(pid, readText("/proc/"+entry.Name()+"/"+file))
		}
	}
}

// descendants lists each parent before its children.
func descendants(pid int) []int {
	children := listedChildren
	if _, err := os.Stat("/proc/thread-self/children"); err != nil { // a kernel may be built without those lists
		all := map[int][]int{}
		eachProcess("stat", func(pid int, stat string) {
			if f := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(f) > 1 {
				parent, _ := strconv.Atoi(f[1])
				all[parent] = append(all[parent], pid)
			}
		})
		children = func(pid int) []int { return all[pid] }
	}
	found := children(pid)
	for i := 0; i < len(found); i++ {
		found = append(found, children(found[i])...)
	}
	return found
}

func listedChildren(pid int) (children []int) {
	for _, thread := range matching(fmt.Sprintf("/proc/%d/task/*", pid)) {
		for word := range strings.FieldsSeq(readText(thread + "/children")) {
			if child, err := strconv.Atoi(word); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// handles returns a handle for each process. It goes on naming the same process when the id is reused.
func handles(pids []int) (all []*os.Process) {
	for _, pid := range pids {
		if p, err := os.FindProcess(pid); err == nil {
			all = append(all, p)
		}
	}
	return all
}

// killAndReap kills processes and waits for them. One whose parent died first may have become our child, which we must
// reap.
func killAndReap(all []*os.Process) {
	for _, p := range all {
		_ = p.Kill() // most have ended
	}
	for _, p := range all {
		pollUntil(func() bool {
			if p.Signal(syscall.Signal(0)) != nil {
				return true
			}
			status := readText(fmt.Sprintf("/proc/%d/status", p.Pid))
			if numberAfter(status, "PPid:") == int64(os.Getpid()) {
				_, _ = p.Wait()
			}
			return strings.Contains(status, "(zombie)") && numberAfter(status, "Threads:") == 1
		})
		_ = p.Release()
	}
}

// killOrphans ends those of a run's processes that lost their parent while gVisor started. They have run no script.
func killOrphans(dir string) {
	var orphans []int
	eachProcess("cmdline", func(pid int, line string) {
		if args := strings.Split(line, "\x00"); strings.HasPrefix(args[0], "runsc-") &&
			slices.Contains(args, stateFlag(dir)) {
			orphans = append(orphans, pid)
		}
	})
	killAndReap(handles(orphans))
}

// gvisorMemory returns a meter of how much a sandbox has grown, or nil. gVisor keeps the
// memory of all its processes and files in one file, and its own books on its heap.
func gvisorMemory(pids []int) func() int64 {
	for _, pid := range pids {
		for _, fd := range matching(fmt.Sprintf("/proc/%d/fd/*", pid)) {
			if target, _ := os.Readlink(fd); !strings.HasPrefix(target, "/memfd:runsc-memory") {
				continue
			}
			used := func() int64 {
				var file syscall.Stat_t
				_ = syscall.Stat(fd, &file) // it is empty once the sandbox has ended
				return file.Blocks*512 + numberAfter(readText(fmt.Sprintf("/proc/%d/status", pid)), "RssAnon:")<<10
			}
			before := used()
			return func() int64 { return used() - before }
		}
	}
	return nil
}
