package yamledit

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

var plainScalar = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_./-]*$`)

// Scalar writes text so that YAML reads back the same text, as a key or a value, inside braces too.
func Scalar(text string) string {
	if plainScalar().MatchString(text) && !slices.Contains([]string{"true", "false", "null"}, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}

// FlowList writes texts as a list on one line.
func FlowList(texts []string) string {
	var items []string
	for _, text := range texts {
		items = append(items, Scalar(text))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// SingleQuoted writes one line of printable text in single quotes, where an expression's own quotes need no escapes.
func SingleQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// addToFlow adds the block's content at the end of a {map} or a [list].
func (f *File) addToFlow(node *yaml.Node, block string) error {
	added, err := parse(block)
	if err != nil {
		return err
	}
	text := flow(added, strings.HasPrefix(strings.Join(strings.Fields(f.text), ""), `{"`))
	text = text[1 : len(text)-1]
	at := f.endOfFlow(f.offset(node.Line, node.Column))
	if f.text[at-1] == ',' {
		text = " " + text
	} else if len(node.Content) > 0 {
		text = ", " + text
	}
	f.replace(at, at, text)
	return nil
}

// flowToken matches what matters inside brackets: a comment, a quoted text, a bracket or comma, or a plain text.
var flowToken = lazy.Regexp(`#.*|"(?:[^"\\]|\\(?s:.))*"|'(?:[^']|'')*'|[][{},:]|` +
	`[^][{},:\s](?:[^][{},:\s]|:[^][{},\s]| +[^][{},:\s#])*`)

// endOfFlow returns the place after the last content of the collection that opens at or after start.
func (f *File) endOfFlow(start int) int {
	depth, end := 0, start
	for {
		token := flowToken().FindStringIndex(f.text[start:])
		if token == nil {
			return end
		}
		first := f.text[start+token[0]]
		start += token[1]
		switch first {
		case '#':
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return end
			}
		}
		end = start
	}
}

// flow writes a node on one line. For a file that is JSON, it writes JSON.
func flow(node *yaml.Node, asJSON bool) string {
	var parts []string
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			parts[len(parts)-1] += ": " + flow(child, asJSON)
		} else {
			parts = append(parts, flow(child, asJSON))
		}
	}
	switch {
	case node.Kind == yaml.MappingNode:
		return "{" + strings.Join(parts, ", ") + "}"
	case node.Kind == yaml.SequenceNode:
		return "[" + strings.Join(parts, ", ") + "]"
	case node.Tag == "!!null":
		return "null"
	case node.Tag != "!!str":
		return node.Value
	case asJSON:
		return strconv.Quote(node.Value)
	}
	return Scalar(node.Value)
}
