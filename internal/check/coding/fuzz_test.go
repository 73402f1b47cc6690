package coding

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

// An entry's quoted word is read as it was written, and the entry then allows and catches its own command.
func FuzzCommandEntry(f *testing.F) {
	for _, word := range []string{"it's", "--force", "-rf", "a b;c", "https://a.example/*", "+a:b", "~/x"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		entry, err := entryWords("tool '" + strings.ReplaceAll(word, "'", `'"'"'`) + "'")
		if err != nil || strings.ContainsAny(word, "\x00\r") { // which the shell's parser drops
			return
		}
		own := []string{"tool", word}
		if !slices.Equal(entry, own) || !allows(entry, own) || !catches(entry, own) {
			t.Fatalf("it is %q; allows: %v, catches: %v", entry, allows(entry, own), catches(entry, own))
		}
	})
}

// An entry that is accepted lists its own host and port, and no host that only ends or starts alike.
func FuzzHostEntry(f *testing.F) {
	for _, entry := range []string{"PyPI.example.", "*.a.example:8080", "[::1]:22", "::1", "https://a.example/x"} {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		if checkHost(entry) != nil {
			return
		}
		name, port := splitHost(entry)
		if !listsHost([]string{entry}, strings.Replace(name, "*.", "a.", 1), port) {
			t.Fatalf("it does not list %q at %q", name, port)
		}
		alike := []string{"other" + strings.TrimPrefix(name, "*."), name + ".other" + strconv.Itoa(len(name))}
		for _, other := range alike {
			if listsHost([]string{entry}, other, port) {
				t.Fatalf("it lists %q", other)
			}
		}
	})
}

// Each file that a patch names is found, whatever its other lines say.
func FuzzPatch(f *testing.F) {
	f.Add("*** Begin Patch\n*** Update File: a\n@@\n+*** Delete File: b", "c: d.txt")
	f.Fuzz(func(t *testing.T, before, name string) {
		if strings.Contains(name, "\n") {
			return
		}
		names, deleted := filesInPatch(before + "\n*** Delete File: " + name + "\r\n*** Move to: last")
		name = strings.TrimSpace(name)
		if !slices.Equal(names[len(names)-2:], []string{name, "last"}) || deleted[len(deleted)-1] != name {
			t.Fatalf("it names %q, and deletes %q", names, deleted)
		}
	})
}

// A search's paths are among its words, and no option can hide a path that follows a spare word and --.
func FuzzSearchWords(f *testing.F) {
	for _, line := range []string{"-rne key -A3 src", "--glob=*.go --max-count", "-- -e", "-é -f"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := append(strings.Split(line, " "), "spare", "--", "pattern", ".env")
		for _, takeValues := range []string{grepValues, gitGrepValues, ripgrepValues} {
			paths := readSearchWords(args, takeValues).paths
			isGiven := func(path string) bool { return slices.Contains(args, path) }
			if !slices.Contains(paths, ".env") || !all(paths, isGiven) {
				t.Fatalf("its paths are %q", paths)
			}
		}
	})
}
