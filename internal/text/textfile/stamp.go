package textfile

import (
	"fmt"
	"os"
)

// Stamp returns a text that changes when one of some files does. It follows links.
func Stamp(paths ...string) (stamp string) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprint(info.Size(), info.ModTime())
		}
		stamp += ";"
	}
	return stamp
}
