// Package yamldoc reads YAML strictly, and collects every problem in a file
// with its line and column.
package yamldoc

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

const (
	maxDepth = 128
	// maxAliased is how many bytes aliases may add to a document.
	maxAliased = 4 << 20
)

const tagAdvice = "YAML reads a leading ! as a tag, and would drop it; put the whole value in quotes"

// Doc is a parsed file.
type Doc struct {
	Root *Node // nil if the syntax is broken
	Text []byte

	file     string
	lines    func() []string // only a problem inside a scalar needs them
	anchors  map[*yaml.Node]*Node
	aliased  int
	problems Problems
}

// Read parses a file. Its error is only about reading; see Doc.Err.
func Read(path string) (*Doc, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text), nil
}

// Parse parses text, and names it file in problems.
func Parse(file string, text []byte) *Doc {
	d := &Doc{Text: text, file: file, anchors: map[*yaml.Node]*Node{}}
	d.lines = sync.OnceValue(func() []string { return strings.Split(string(text), "\n") })
	if countValues(text) > maxFileValues {
		d.at(1, 1).Fail("it has more than the limit of %d values in YAML; save it as JSON, or a table as CSV",
			maxFileValues)
		return d
	}
	var root *Node
	for documents := yaml.NewDecoder(bytes.NewReader(withoutVersion(text))); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			d.failSyntax(err)
			return d
		}
		for _, content := range document.Content {
			if n := d.convert(content, 0); n.kind != nullKind && root != nil {
				n.Fail("a second YAML document starts here; remove the --- above it")
			} else if n.kind != nullKind {
				root = n
			}
		}
	}
	if d.aliased > maxAliased {
		d.at(1, 1).Fail("its aliases expand to more than the limit of %d MiB", maxAliased>>20)
		return d
	}
	d.Root = root
	if root == nil {
		d.Root = d.at(1, 1)
	}
	return d
}

// withoutVersion makes a comment of a %YAML 1.2 line, which the parser refuses.
func withoutVersion(text []byte) []byte {
	if bytes.HasPrefix(text, []byte("%YAML 1.2")) {
		return append([]byte("#"), text[1:]...)
	}
	return text
}

func (d *Doc) failSyntax(err error) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.at(1, 1).Fail("this is not valid YAML: %v", err)
		return
	}
	n := d.at(syntax.Mark.Line, syntax.Mark.Column)
	if i := bytes.IndexFunc(d.Text, isControl); syntax.Stage == yaml.ReaderStage && i >= 0 {
		before := d.Text[:i]
		n = d.at(1+bytes.Count(before, []byte("\n")), i-bytes.LastIndexByte(before, '\n'))
		n.Fail("there is a control character here; remove it")
		return
	}
	line := d.line(n.line)
	_, value, _ := strings.Cut(line, ": ")
	switch {
	case strings.Contains(syntax.ContextMsg, "a tag"):
		n.Fail(tagAdvice)
	case strings.HasPrefix(line, "```"):
		n.Fail("this is a Markdown fence; remove it, and the one at the end")
	case strings.Contains(d.line(n.line-1)+line+d.line(syntax.ContextMark.Line), "\u00a0"):
		n.Fail("%s; there is a no-break space on this line or just above, so type the spaces again", syntax.Message)
	case strings.Contains(line, "\t"):
		n.Fail("%s; indent with spaces, not tabs", syntax.Message)
	case strings.Contains(syntax.ContextMsg, "alias") || strings.Contains(syntax.Message, "anchor"):
		n.Fail("%s; put a name that starts with * in quotes", syntax.Message)
	case strings.Contains(value, ": ") || strings.ContainsAny(value, `"'[{`):
		n.Fail("%s; if a value here is one expression or text, put it all in single quotes", syntax.Message)
	default:
		n.Fail("%s; check the indentation, quotes and brackets here and on the lines above", syntax.Message)
	}
}

func isControl(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }

// line returns a line by its number, or "" if there is none.
func (d *Doc) line(number int) string {
	for line := range bytes.Lines(d.Text) {
		number--
		if number == 0 {
			return strings.TrimSuffix(string(line), "\n")
		}
	}
	return ""
}

func (d *Doc) at(line, column int) *Node {
	return &Node{doc: d, line: max(line, 1), column: max(column, 1), size: 1}
}

func (d *Doc) convert(from *yaml.Node, depth int) *Node {
	n := d.at(from.Line, from.Column)
	switch {
	case depth > maxDepth:
		n.discard("this is nested deeper than the limit of %d levels", maxDepth)
	case from.Style&yaml.TaggedStyle != 0 || from.Tag == "!":
		n.discard(tagAdvice)
	case from.Kind == yaml.AliasNode:
		if target := d.anchors[from.Alias]; target != nil {
			d.aliased = min(d.aliased+target.size, maxAliased+1)
			return target
		}
		n.discard("this alias is inside its own anchor")
	case from.Kind == yaml.MappingNode:
		d.convertMap(n, from.Content, depth)
	case from.Kind == yaml.SequenceNode:
		n.kind = listKind
		for i, item := range from.Content {
			n.items = append(n.items, n.count(d.convert(item, depth+1)))
			from.Content[i] = nil // so that the two trees are not both whole in memory
		}
	default:
		n.setScalar(from)
	}
	from.Content = nil
	if from.Anchor != "" {
		d.anchors[from] = n
	}
	return n
}

// setScalar gives a plain value JSON's types, so that 007 and no stay text.
func (n *Node) setScalar(from *yaml.Node) {
	n.kind, n.text, n.style, n.size = textKind, from.Value, from.Style, 1+len(from.Value)
	switch {
	case from.Style != 0:
	case from.Tag == "!!null":
		n.kind, n.text = nullKind, ""
	case from.Tag == "!!bool":
		n.kind = boolKind
	case number.IsJSON(from.Value):
		n.kind = numberKind
	}
}

func (n *Node) count(child *Node) *Node {
	n.size = min(n.size+child.size, maxAliased+1)
	return child
}

// convertMap fills in a map from content, which has keys and values in turn.
func (d *Doc) convertMap(n *Node, content []*yaml.Node, depth int) {
	n.kind = mapKind
	seen := map[string]*Node{}
	var merged []Field
	for i := 0; i+1 < len(content); i += 2 {
		key, value := n.count(d.convert(content[i], depth+1)), n.count(d.convert(content[i+1], depth+1))
		switch first := seen[key.text]; {
		case content[i].Tag == "!!merge" && first == nil:
			seen[key.text] = key
			for _, source := range value.OneOrMany() {
				if d.aliased <= maxAliased {
					merged = append(merged, source.Pairs()...)
				}
			}
		case key.kind == brokenKind:
		case !key.isScalar():
			key.Fail("a key must be text; put it in quotes")
		case first != nil:
			key.Fail("duplicate key `%s`; it is already set on line %d, so merge the two", key.text, first.line)
		default:
			if value.kind == nullKind {
				value = d.at(key.line, key.column)
			}
			seen[key.text], n.pairs = key, append(n.pairs, Field{key.text, key, value})
		}
	}
	for _, field := range merged {
		if seen[field.Name] == nil {
			seen[field.Name], n.pairs = field.Key, append(n.pairs, field)
		}
	}
}
