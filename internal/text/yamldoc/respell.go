package yamldoc

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// These match the start of a scalar as it is written. The parser gives only where one starts.
var (
	anchorPrefix = lazy.Regexp(`^&\S+(?:\s+|#.*)+`)
	doubleQuoted = lazy.Regexp(`(?s)^"(?:[^"\\]|\\.)*"`)
	singleQuoted = lazy.Regexp(`^'(?:[^']|'')*'`)
	blockHeader  = lazy.Regexp(`^[|>].*`)
)

var errRespelling = errors.New("a value could not be found in the file's text")

// EachScalar visits each key and each value under n that is text, a number or a boolean. Path is as in EachText.
// Before is the scalar before it in a list, or "".
func (n *Node) EachScalar(visit func(path []string, n *Node, text, before string)) {
	if n != nil {
		n.eachScalar(nil, "", visit)
	}
}

func (n *Node) eachScalar(path []string, before string, visit func(path []string, n *Node, text, before string)) {
	if n.isScalar() {
		visit(path, n, n.text, before)
	}
	before = ""
	for _, item := range n.items {
		item.eachScalar(path, before, visit)
		before = item.text
	}
	for _, f := range n.pairs {
		f.Key.eachScalar(nil, "", visit)
		f.Value.eachScalar(append(slices.Clip(path), f.Name), "", visit)
	}
}

// Respell returns the document's text with other texts for some of its scalars. Comments stay, and every line keeps
// its number. It fails unless the result reads back as intended, so that no part of an old text is left.
func (d *Doc) Respell(texts map[*Node]string) (string, error) {
	source := string(d.Text)
	lastFirst := slices.SortedFunc(maps.Keys(texts), func(a, b *Node) int {
		return slices.Compare([]int{b.line, b.column}, []int{a.line, a.column})
	})
	for _, n := range lastFirst {
		start := n.startIn(source)
		end := start + n.lengthIn(source[start:])
		breaks := strings.Repeat("\n", strings.Count(source[start:end], "\n"))
		if breaks != "" && strings.TrimSpace(firstLine(source[end:])) != "" {
			breaks += strings.Repeat(" ", n.column) // what follows must stay inside its parent
		}
		source = source[:start] + strconv.Quote(texts[n]) + breaks + source[end:]
	}
	again := Parse(d.file, []byte(source))
	if again.Root == nil || !slices.Equal(again.Root.scalars(nil), d.Root.scalars(texts)) {
		return "", errRespelling
	}
	return source, nil
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// scalars lists the texts under n, with some replaced.
func (n *Node) scalars(replaced map[*Node]string) (all []string) {
	n.EachScalar(func(_ []string, n *Node, text, _ string) {
		if other, ok := replaced[n]; ok {
			text = other
		}
		all = append(all, text)
	})
	return all
}

// startIn returns the offset of a scalar in its document's text, after its anchor.
func (n *Node) startIn(source string) int {
	line, column := 1, 1
	for offset, r := range source {
		if line == n.line && column == n.column {
			return offset + len(anchorPrefix().FindString(source[offset:]))
		}
		column++
		if r == '\n' {
			line, column = line+1, 1
		}
	}
	return len(source)
}

// lengthIn returns how many bytes a scalar takes of a text that starts with it.
func (n *Node) lengthIn(source string) int {
	header := 0
	switch n.style {
	case yaml.DoubleQuotedStyle:
		return len(doubleQuoted().FindString(source))
	case yaml.SingleQuotedStyle:
		return len(singleQuoted().FindString(source))
	case yaml.LiteralStyle, yaml.FoldedStyle:
		header = len(blockHeader().FindString(source))
	}
	rest := source[header:]
	for word := range strings.FieldsSeq(n.text) { // these styles change only the spaces
		rest = strings.TrimPrefix(strings.TrimLeftFunc(rest, unicode.IsSpace), word)
	}
	return len(source) - len(rest)
}
