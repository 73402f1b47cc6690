package source

import (
	"context"
	"fmt"
	"os"
	"regexp"
)

// Live is a source that is asked when a rule reads it. Only a clear "there is
// none" gives found == false with no error.
type Live interface {
	Lookup(ctx context.Context, key string) (value any, found bool, err error)
	Close() error
}

var variable = regexp.MustCompile(`\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// Variables returns the name of each ${VAR} in a text.
func Variables(text []byte) (names []string) {
	for _, reference := range variable.FindAll(text, -1) {
		names = append(names, string(reference[2:len(reference)-1]))
	}
	return names
}

// Expand replaces each ${VAR} in a connection setting.
func Expand(setting string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(setting, func(reference string) string {
		name := reference[2 : len(reference)-1]
		value := os.Getenv(name)
		if value == "" && err == nil {
			err = fmt.Errorf("the environment variable %s is not set; the gate needs it to start", name)
		}
		return value
	})
	return expanded, err
}
