package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// InMemory is the location of a state that ends with its process.
const InMemory = "memory"

// Locate returns where a policy's state is: the location that was asked for,
// or else a folder of the user's that is named after the policy.
func Locate(location, policyName string) (string, error) {
	switch {
	case location == InMemory:
		return location, nil
	case strings.Contains(location, "://"):
		return "", errors.New("this version keeps state in a folder or in memory, not at a URL")
	case strings.HasPrefix(location, "~/"): // a client's settings pass through no shell
		home, err := os.UserHomeDir()
		return filepath.Join(home, location[2:]), err
	case location != "":
		return filepath.Abs(location)
	case policyName == "":
		return "", errors.New("the policy has no `name` to keep its state under; add one, or give --state")
	}
	base, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("there is no default folder for the state (%w); give --state", err)
	}
	return filepath.Join(base, "tollbar", policyName), nil
}

func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return os.UserConfigDir()
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// Exists reports whether a state has been created at a location.
func Exists(location string) bool {
	_, err := os.Stat(filepath.Join(location, FileName))
	return filepath.IsAbs(location) && err == nil
}

// Open opens the state at a location that Locate gave, and creates it if need be.
func Open(ctx context.Context, location string, clock func() time.Time) (Store, error) {
	s, err := openSQLite(ctx, location, clock)
	if err != nil {
		return nil, fmt.Errorf("cannot open the state in %s: %w", location, err)
	}
	return s, nil
}
