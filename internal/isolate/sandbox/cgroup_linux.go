package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const cpuPeriod = 100_000 // microseconds

var controllers = []string{"memory", "cpu"}

// cgroup holds one run to the limit of one controller, or under version 2 of both.
type cgroup struct {
	*os.File
	v2 bool
}

// cgroupParent returns where a cgroup with a controller could be made, or "".
func cgroupParent(controller string) (path string, v2 bool) {
	return findCgroupParent(controller, readText("/proc/self/cgroup"), readText("/proc/self/mountinfo"))
}

func findCgroupParent(controller, memberships, mounts string) (path string, v2 bool) {
	has := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	own, v2 := "", true
	for line := range strings.Lines(memberships) {
		if f := strings.SplitN(strings.TrimSpace(line), ":", 3); len(f) == 3 && (has(f[1]) || f[1] == "" && v2) {
			own, v2 = f[2], f[1] == ""
		}
	}
	for line := range strings.Lines(mounts) {
		f := strings.Fields(line)
		if len(f) < 10 {
			continue
		}
		kind, options := f[len(f)-3], f[len(f)-1]
		below, err := filepath.Rel(f[3], own)
		if err != nil || !filepath.IsLocal(below) {
			continue
		}
		if !v2 && kind == "cgroup" && has(options) {
			return filepath.Join(f[4], below), false
		}
		if v2 && kind == "cgroup2" {
			// Below the root, a cgroup that holds processes hands down no controller, so the run's goes beside ours.
			for _, place := range []string{below, filepath.Dir(below)} {
				if path := filepath.Join(f[4],
					place); slices.Contains(strings.Fields(readText(path+"/cgroup.subtree_control")), controller) {
					return path, true
				}
			}
		}
	}
	return "", false
}

func (c *cgroup) set(name string, value any) error {
	file, err := os.OpenFile(filepath.Join(c.Name(), name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}

func (c *cgroup) limitMemory(bytes int64) error {
	limit, swap, noSwap := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes
	if c.v2 {
		limit, swap, noSwap = "memory.max", "memory.swap.max", 0
	}
	if err := c.set(limit, bytes); err != nil {
		return err
	}
	err := c.set(swap, noSwap)
	if errors.Is(err, fs.ErrNotExist) && numberAfter(readText("/proc/meminfo"), "SwapTotal:") == 0 {
		return nil
	}
	return err
}

func (c *cgroup) limitCPU(cpus float64) error {
	quota := int64(cpus * cpuPeriod)
	if c.v2 {
		return c.set("cpu.max", fmt.Sprint(quota, cpuPeriod))
	}
	return errors.Join(c.set("cpu.cfs_period_us", cpuPeriod), c.set("cpu.cfs_quota_us", quota))
}

// freeCPU lifts the CPU limit, so that killed processes end without waiting for their share.
func (c *cgroup) freeCPU() {
	if c.v2 {
		_ = c.set("cpu.max", "max")
	} else {
		_ = c.set("cpu.cfs_quota_us", -1)
	}
}

func (c *cgroup) add(pids []int) error {
	for _, pid := range pids {
		if err := c.set("cgroup.procs", pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

func (c *cgroup) killedForMemory() bool {
	name := "memory.oom_control"
	if c.v2 {
		name = "memory.events"
	}
	return numberAfter(readText(filepath.Join(c.Name(), name)), "oom_kill") > 0
}

// readText returns the text of one of the kernel's files, or "" if it is not there.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func numberAfter(text, key string) (n int64) {
	words := strings.Fields(text)
	if i := slices.Index(words, key); i >= 0 && i+1 < len(words) {
		n, _ = strconv.ParseInt(words[i+1], 10, 64)
	}
	return n
}
