// Package yamldoc reads YAML strictly, and collects every problem in a file
// with its line and column.
package yamldoc

import (
	"errors"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/tollbar/tollbar/internal/number"
	"github.com/tollbar/tollbar/internal/textfile"
)

// Bounds on a document once its aliases are expanded.
const (
	maxNodes = 2_000_000
	maxDepth = 128
)

// Doc is a parsed file.
type Doc struct {
	Root *Node // nil if the syntax is broken
	Text []byte

	file     string
	lines    []string
	anchors  map[string]*Node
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
func Parse(file string, text []byte) (d *Doc) {
	d = &Doc{Text: text, file: file, lines: strings.Split(string(text), "\n"), anchors: map[string]*Node{}}
	start := &Node{doc: d, line: 1, column: 1}
	defer func() {
		if cause := recover(); cause != nil {
			start.Fail("this is not valid YAML: %v", cause)
		}
	}()
	parsed, err := parser.ParseBytes(text, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		n := d.at(syntax.GetToken())
		n.Fail("%s%s", syntax.GetMessage(), syntaxHint(d.line(n.line)))
		return d
	} else if err != nil {
		start.Fail("this is not valid YAML: %v", err)
		return d
	}
	bodies := slices.DeleteFunc(parsed.Docs, func(doc *ast.DocumentNode) bool {
		return doc.Body == nil || doc.Body.Type() == ast.DirectiveType
	})
	if len(bodies) == 0 {
		d.Root = start
		return d
	}
	if len(bodies) > 1 {
		d.at(bodies[1].Body.GetToken()).Fail("a second YAML document starts here; remove the --- above it")
	}
	if root := d.convert(bodies[0].Body, 0); root.size <= maxNodes {
		d.Root = root
	} else {
		start.Fail("its aliases expand to more than the limit of %d values", maxNodes)
	}
	return d
}

func syntaxHint(line string) string {
	_, value, _ := strings.Cut(line, ": ")
	switch {
	case strings.Contains(line, "\u00a0"):
		return "; this line has a no-break space, so type its spaces again"
	case strings.Contains(line, "\t"):
		return "; indent with spaces, not tabs"
	case strings.Contains(value, ": ") || strings.IndexAny(strings.TrimSpace(value), `"'[{!*@`) == 0:
		return "; if this value is one expression or text, put it all in single quotes"
	case strings.HasPrefix(strings.TrimSpace(line), "*"):
		return "; put a name that starts with * in quotes"
	}
	return "; check the indentation, quotes and brackets here and on the lines around it"
}

func (d *Doc) line(number int) string {
	if number < 1 || number > len(d.lines) {
		return ""
	}
	return d.lines[number-1]
}

func (d *Doc) at(t *token.Token) *Node {
	if t == nil || t.Position == nil {
		return &Node{doc: d, line: 1, column: 1, size: 1}
	}
	return &Node{doc: d, line: t.Position.Line, column: t.Position.Column, size: 1}
}

func (d *Doc) convert(from ast.Node, depth int) *Node {
	n := d.at(from.GetToken())
	if depth > maxDepth {
		return n.discard("this is nested deeper than the limit of %d levels", maxDepth)
	}
	switch v := from.(type) {
	case *ast.TagNode:
		return n.discard("YAML reads a leading ! as a tag, and would drop it; put the whole value in quotes")
	case *ast.AnchorNode:
		n = d.convert(v.Value, depth)
		d.anchors[v.Name.GetToken().Value] = n
	case *ast.AliasNode:
		name := v.Value.GetToken().Value
		if target, ok := d.anchors[name]; ok {
			return target
		}
		return n.discard("no anchor &%s comes before this; put a value that starts with * in quotes", name)
	case *ast.MappingKeyNode:
		return d.convert(v.Value, depth)
	case *ast.MappingNode:
		d.convertMap(n, v.Values, depth)
		if !v.IsFlowStyle && len(v.Values) > 0 {
			first := d.at(v.Values[0].Key.GetToken())
			n.line, n.column = first.line, first.column
		}
	case *ast.SequenceNode:
		n.kind = listKind
		for _, item := range v.Values {
			n.items = append(n.items, n.count(d.convert(item, depth+1)))
		}
	case *ast.LiteralNode:
		n.kind, n.text, n.block = textKind, v.Value.Value, true
	case *ast.NullNode:
	case ast.ScalarNode:
		n.setScalar(from.GetToken())
	default:
		return n.discard("this kind of YAML is not supported")
	}
	return n
}

// setScalar gives a plain value JSON's types, so that 007 and no stay text.
func (n *Node) setScalar(t *token.Token) {
	n.kind, n.text = textKind, t.Value
	switch {
	case t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType:
		n.quoted = true
	case t.Type == token.BoolType:
		n.kind, n.text = boolKind, strings.ToLower(t.Value)
	case number.IsJSON(t.Value):
		n.kind = numberKind
	}
}

func (n *Node) count(child *Node) *Node {
	n.size = min(n.size+child.size, maxNodes+1)
	return child
}

func (d *Doc) convertMap(n *Node, pairs []*ast.MappingValueNode, depth int) {
	n.kind = mapKind
	seen := map[string]*Node{}
	var merged []Field
	for _, pair := range pairs {
		key, value := d.convert(pair.Key, depth+1), n.count(d.convert(pair.Value, depth+1))
		switch first := seen[key.text]; {
		case pair.Key.IsMergeKey():
			for _, source := range value.OneOrMany() {
				merged = append(merged, source.Pairs()...)
			}
		case key.kind == brokenKind:
		case !key.isScalar():
			key.Fail("a key must be text; put it in quotes")
		case first != nil:
			key.Fail("duplicate key `%s`; it is already set on line %d, so merge the two", key.text, first.line)
		default:
			if value.kind == nullKind {
				value = &Node{doc: d, line: key.line, column: key.column}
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
