// Package shell finds what a command line would run, without running it.
package shell

import "errors"

// Read returns what shell() gives, as a JSON value. Dir is absolute, or "".
func Read(line, dir string) (any, error) { return nil, errors.ErrUnsupported }
