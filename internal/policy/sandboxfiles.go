package policy

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// maxInput bounds a tool's files together, since each run holds them in memory.
const maxInput = 32 << 20

var errTooMuchInput = fmt.Errorf("a sandbox's `files` may have %d MiB together; put larger ones in its `root`",
	maxInput>>20)

// statInput returns a regular file's details. It refuses links, or whoever can write beside it could show a script any
// other.
func statInput(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&^fs.ModeSymlink&fs.ModeType != 0 {
		return nil, fmt.Errorf("there is no file %s; name files, relative to the policy", path)
	}
	if target, _ := filepath.EvalSymlinks(path); target != path {
		return nil, fmt.Errorf("%s leads through a symbolic link; name the file itself", path)
	}
	return info, nil
}

// CheckFiles says why the files cannot be given to a script now.
func (s *Sandbox) CheckFiles() error {
	var total int64
	for _, path := range s.Files {
		info, err := statInput(path)
		if err != nil {
			return err
		}
		total += info.Size()
		if total > maxInput {
			return errTooMuchInput
		}
	}
	return nil
}

// ReadFiles returns what the files hold now, by name.
func (s *Sandbox) ReadFiles() (map[string][]byte, error) {
	files, room := map[string][]byte{}, maxInput
	for name, path := range s.Files {
		content, err := readInput(path, int64(room)+1)
		if err != nil {
			return nil, err
		}
		files[name], room = content, room-len(content)
		if room < 0 {
			return nil, errTooMuchInput
		}
	}
	return files, nil
}

func readInput(path string, most int64) ([]byte, error) {
	checked, err := statInput(path)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe in its place would never open
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !os.SameFile(checked, opened) {
		return nil, fmt.Errorf("%s was replaced as it was opened", path)
	}
	return io.ReadAll(io.LimitReader(file, most))
}
