package sandbox

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/settings"
)

const maxFiles = 500

// Check says, with the next step, why no script could run under these settings here. It starts nothing.
func (s *Settings) Check() error {
	if s.Memory <= 0 || !(s.CPUs >= 0.01) || s.Timeout <= 0 || s.Processes <= 0 || s.Output <= 0 {
		return errors.New("memory, timeout, processes and output must each be above zero, and cpus at least 0.01")
	}
	if _, err := s.program(); err != nil {
		return err
	}
	_, err := s.interpreter()
	return err
}

// program returns the path of the runtime.
func (s *Settings) program() (path string, err error) {
	switch s.Runtime {
	case settings.GVisor:
		if path, err = exec.LookPath("runsc"); err != nil {
			err = errors.New("gVisor's runsc is not on PATH; " +
				"run `apt install runsc`, or see https://gvisor.dev/docs/user_guide/install")
		}
	case settings.Bubblewrap:
		if path, err = exec.LookPath("bwrap"); err != nil {
			err = errors.New("bubblewrap's bwrap is not on PATH; run `apt install bubblewrap`")
		}
	default:
		err = fmt.Errorf("there is no runtime %q; use %s or %s", s.Runtime, settings.GVisor, settings.Bubblewrap)
	}
	return path, err
}

func (j Job) check() error {
	size := len(j.Code)
	for name, content := range j.Files {
		if name == "" || name == "." || name == ".." || len(name) > 255 || strings.ContainsAny(name, "/\x00") {
			return fmt.Errorf("%.80q cannot name a file in /input; use a plain name of at most 255 bytes", name)
		}
		size += len(content)
	}
	if len(j.Files) > maxFiles || size > MaxInput {
		return fmt.Errorf("a script may have at most %d files, and %d MiB with them; send more on standard input",
			maxFiles, MaxInput>>20)
	}
	return nil
}
