// Package realpath finds the file that a path names, whether or not it exists yet.
package realpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// MaxLength is the most bytes that a path may have.
const MaxLength = 4096

const maxLinks = 40

// errNoBase is the error for a relative path that has nothing to start from.
var errNoBase = errors.New("the path is relative, and the call has no working folder; give it in full")

// Resolve returns the absolute path with every link followed. Base is absolute, or "".
//
// The system takes link/.. to the parent of the link's target, while a tool that
// cleans the path first takes it to the link's own folder. Where those differ, it fails.
func Resolve(path, base string) (string, error) {
	switch {
	case len(path) > MaxLength:
		return "", fmt.Errorf("a path may have at most %d bytes", MaxLength)
	case strings.ContainsRune(path, 0):
		return "", errors.New("a path may not have a NUL in it")
	}
	path, err := anchor(path, base)
	if err != nil {
		return "", err
	}
	found, err := follow(path)
	if err != nil || !strings.Contains(path, "..") {
		return found, err
	}
	if other, err := follow(filepath.Clean(path)); err != nil || other != found {
		return "", errors.New("the path has .. after a link, which tools read in different ways; give it in full")
	}
	return found, nil
}

// anchor makes a path absolute, and leaves each .. in it.
func anchor(path, base string) (string, error) {
	const separator = string(filepath.Separator)
	path = filepath.FromSlash(path)
	switch {
	case path == "~" || strings.HasPrefix(path, "~"+separator):
		home, err := os.UserHomeDir()
		return home + path[1:], err
	case filepath.IsAbs(path):
		return path, nil
	case !filepath.IsAbs(base):
		return "", errNoBase
	case filepath.VolumeName(path) != "":
		return "", errors.New("the path names a drive but no root; give it in full")
	case strings.HasPrefix(path, separator):
		return filepath.VolumeName(base) + path, nil
	}
	base, err := follow(base)
	return base + separator + path, err
}

func follow(path string) (string, error) {
	done, rest := split(path)
	for links := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		if len(rest) == 0 && isStream(next) {
			return next, nil
		} else if next == "/dev/fd" && len(rest) == 1 && rest[0] != ".." {
			return filepath.Join(next, rest[0]), nil
		}
		target, err := linkTarget(next)
		switch {
		case err != nil:
			return "", err
		case target == "":
			done = next
			continue
		}
		links++
		if links > maxLinks {
			return "", fmt.Errorf("the path goes through more than %d links", maxLinks)
		}
		root, parts := split(target)
		rest = append(parts, rest...)
		if filepath.IsAbs(target) {
			done = root
		}
	}
	return done, nil
}

// isStream reports whether a path is one of a process's own streams, which only that process could follow.
func isStream(path string) bool {
	return path == "/dev/stdin" || path == "/dev/stdout" || path == "/dev/stderr"
}

func split(path string) (root string, parts []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.FieldsFunc(path[len(volume):], func(r rune) bool {
		return r == '/' || r == filepath.Separator
	})
}

// linkTarget returns where a link points, or "" for what is no link or is not there.
func linkTarget(path string) (string, error) {
	if path == "/proc/self" || path == "/proc/thread-self" { // the gate would find its own files there
		return "", errors.New("where the path leads depends on the process that opens it")
	}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG) &&
		len(filepath.Base(path)) > 255:
		return "", nil
	case err != nil:
		return "", fmt.Errorf("the gate cannot see where the path leads: %w", err)
	case info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0: // Windows calls a junction irregular
		return "", nil
	}
	target, err := os.Readlink(path)
	if err != nil && info.Mode()&fs.ModeSymlink == 0 {
		return "", nil
	}
	return target, err
}

// Within reports whether a resolved path is a resolved folder, or lies in it.
func Within(path, dir string) bool {
	dir = strings.TrimSuffix(dir, string(filepath.Separator))
	if len(path) < len(dir) || len(path) > len(dir) && path[len(dir)] != filepath.Separator {
		return false
	}
	head := path[:len(dir)]
	return head == dir || runtime.GOOS != "linux" && strings.EqualFold(head, dir) && isSame(head, dir)
}

// isSame reports whether two paths name one file, or both name none. macOS and Windows ignore case by default.
func isSame(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA != nil && errB != nil || errA == nil && errB == nil && os.SameFile(first, second)
}

// Exists reports whether anything is at a path. A link counts even if its target is missing.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
