package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// WriteBundle writes, into an empty folder, the OCI bundle that Run would give to gVisor.
// The script starts once a line arrives on standard input.
func (s *Settings) WriteBundle(dir string, job Job) error {
	command, err := s.launcher()
	if err = errors.Join(err, job.check()); err != nil {
		return err
	}
	v, err := s.view(job)
	if err != nil {
		return err
	}
	type object = map[string]any
	scratch := []string{"nosuid", "nodev", "mode=1777", fmt.Sprint("size=", tmpSize)}
	mounts := []object{
		{"destination": "/proc", "type": "proc", "source": "proc"},
		{"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": scratch},
		{"destination": "/dev/shm", "type": "tmpfs", "source": "tmpfs", "options": scratch},
	}
	for _, inside := range slices.Sorted(maps.Keys(v.binds)) {
		mounts = append(mounts, object{
			"destination": inside, "type": "bind", "source": v.binds[inside], "options": []string{
				"rbind", "ro", "nosuid", "nodev",
			},
		})
	}
	none := []string{}
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2", "hostname": "sandbox", "mounts": mounts,
		"root": object{"path": "rootfs", "readonly": true},
		"process": object{
			"user": object{"uid": nobody, "gid": nobody}, "args": command, "env": none, "cwd": "/tmp",
			"noNewPrivileges": true,
			"capabilities": object{
				"bounding": none, "effective": none, "inheritable": none, "permitted": none, "ambient": none,
			},
		},
		"linux": object{
			"namespaces": []object{
				{"type": "pid"}, {"type": "network"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"},
			},
		},
	})
	return errors.Join(err, v.write(filepath.Join(dir, "rootfs")),
		os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
}

// write makes a root folder. It sets each mode itself, since the umask may hide things from the script's user.
func (v *view) write(root string) (err error) {
	made := map[string]bool{}
	var folder func(inside string)
	folder = func(inside string) {
		if made[inside] {
			return
		}
		made[inside] = true
		folder(filepath.Dir(inside))
		err = errors.Join(err, os.Mkdir(root+inside, 0o755), os.Chmod(root+inside, 0o755))
	}
	for _, inside := range []string{"/proc", "/sys", "/dev", "/tmp", "/input"} {
		folder(inside)
	}
	for inside := range v.binds { // runsc makes the mount point itself
		folder(filepath.Dir(inside))
	}
	for inside, target := range v.links {
		folder(filepath.Dir(inside))
		err = errors.Join(err, os.Symlink(target, root+inside))
	}
	for inside, content := range v.files {
		folder(filepath.Dir(inside))
		err = errors.Join(err, os.WriteFile(root+inside, content, 0o444), os.Chmod(root+inside, 0o444))
	}
	return err
}

// stateFlag returns the flag that names a run's state. Each of its runsc processes has that in its command line.
func stateFlag(dir string) string { return "--root=" + filepath.Join(dir, "state") }

// gvisor returns the command that runs a job under runsc. We make the cgroups, since runsc silently drops any it
// cannot.
func (s *Settings) gvisor(program, dir string, job Job) (*exec.Cmd, error) {
	args := []string{
		stateFlag(dir), "--network=none", "--ignore-cgroups", "--file-access-mounts=exclusive",
		"--log=" + dir + "/errors", "--panic-log=" + dir + "/panic", "--debug-log=" + dir + "/log",
		"--debug-command=run",
	}
	if s.Platform != "" {
		args = append(args, "--platform="+s.Platform)
	}
	if os.Geteuid() != 0 {
		args = append(args, "--rootless")
	}
	return exec.Command(program, append(args, "run", "--bundle", dir, filepath.Base(dir))...), s.WriteBundle(dir, job)
}

// gvisorFailure returns an error if runsc itself failed. It reads runsc's own files, since a script can imitate any
// output.
func gvisorFailure(dir string, exitCode int) error {
	if exitCode == 0 {
		return nil
	}
	for _, name := range []string{"errors", "panic"} {
		if text, _ := os.ReadFile(filepath.Join(dir, name)); len(text) > 0 {
			return fmt.Errorf("gVisor failed: %.500s", bytes.TrimSpace(text))
		}
	}
	// With no answer from the sandbox, runsc passes on the status of its process, which is 9 only if the host killed
	// it.
	log, _ := os.ReadFile(filepath.Join(dir, "log"))
	if bytes.Contains(log, []byte("Wait RPC to container")) && bytes.Contains(log, []byte("Exiting with status: 9\n")) {
		return errors.New("gVisor was killed from outside")
	}
	return nil
}
