package provenance

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
)

// Bounds on what is noted of one result.
const (
	maxMarks     = 4096
	maxFields    = 32
	maxSightText = 128 << 10
)

// Sighting has a short hash of each word of a result, by the field that it was
// in. It only explains a decision, so a clash does no harm.
type Sighting map[string][]byte

func mark(word string) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(word)))
}

// Sight notes a result's words. Those of a plain text are under "text".
func Sight(result any) Sighting {
	s, seen, read := Sighting{}, map[[2]string]bool{}, 0
	Leaves(result, "text", func(field, text string) {
		if s[field] == nil && len(s) >= maxFields || len(field) > 40 || strings.ContainsFunc(field, isNotName) {
			field = "text" // a key may be anyone's words, and this goes to an approver
		}
		text, read = text[:min(len(text), max(maxSightText-read, 0))], read+len(text)
		for word := range Words(text) {
			if len(seen) < maxMarks && !seen[[2]string{field, word}] {
				seen[[2]string{field, word}], s[field] = true, append(s[field], mark(word)...)
			}
		}
	})
	return s
}

func isNotName(r rune) bool { return r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') }

// Field returns where all of a value's words were, or "".
func (s Sighting) Field(value string) (found string) {
	words := []string{Normal(value)}
	if strings.Contains(words[0], " ") {
		words = slices.Collect(Words(value))
	}
	for field, marks := range s {
		lacks := func(word string) bool {
			wanted := mark(word)
			for known := range slices.Chunk(marks, 4) {
				if bytes.Equal(known, wanted) {
					return false
				}
			}
			return true
		}
		if len(words) > 0 && !slices.ContainsFunc(words[:min(len(words), 8)], lacks) && (found == "" || field < found) {
			found = field
		}
	}
	return found
}
