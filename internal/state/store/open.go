package store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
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
	case location == InMemory, IsPostgres(location):
		return location, nil
	case strings.Contains(location, "://"):
		return "", errors.New("a state is a folder, a postgres:// URL, or memory")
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

// IsPostgres reports whether a location is a database's URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Describe returns a location with no password in it.
func Describe(location string) string {
	if !IsPostgres(location) {
		return location
	}
	u, err := url.Parse(location)
	if err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") { // a password that was not escaped
		return "PostgreSQL"
	}
	return "postgres://" + u.Host + u.Path
}

// keyFolder holds the key files, inside a state's folder.
const keyFolder = "keys"

// KeyDir returns the default folder for a state's key files, or "" for a state in memory.
func KeyDir(location string) (string, error) {
	switch {
	case location == InMemory:
		return "", nil
	case !IsPostgres(location):
		return filepath.Join(location, keyFolder), nil
	}
	base, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("there is no default folder for the keys (%w); give --key-dir", err)
	}
	return filepath.Join(base, "tollbar", ".keys"), nil // no policy can have this name
}

// Exists reports whether a folder has a state. A database is taken to have one.
func Exists(location string) bool {
	_, err := os.Stat(filepath.Join(location, FileName))
	return filepath.IsAbs(location) && err == nil || IsPostgres(location)
}

// Open opens the state at a location that Locate gave, and creates it if need
// be. A state in PostgreSQL keeps that server's time, and ignores the clock.
func Open(ctx context.Context, location string, clock func() time.Time, postgres Connector) (Store, error) {
	return openAt(ctx, location, clock, postgres, false)
}

// OpenAsIs is Open for commands that run before an upgrade. It leaves an older format as it is, for the gates that
// still use it: SQLite is then opened read-only, and PostgreSQL fails with ErrOlder.
func OpenAsIs(ctx context.Context, location string, clock func() time.Time, postgres Connector) (Store, error) {
	return openAt(ctx, location, clock, postgres, true)
}

func openAt(
	ctx context.Context, location string, clock func() time.Time, postgres Connector, asIs bool,
) (s Store, err error) {
	if IsPostgres(location) {
		s, err = openPostgres(ctx, location, postgres, asIs)
	} else {
		s, err = openSQLite(ctx, location, clock, asIs)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the state in %s: %w", Describe(location), err)
	}
	return s, nil
}
