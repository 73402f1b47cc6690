package docs_test

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/tollbar/tollbar/internal/policy/schemas"
	"github.com/tollbar/tollbar/internal/testing/manual"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

var update = flag.Bool("update", false, "rewrite the generated part of policy.md")

// TestPolicyPageIsCurrent generates policy.md from the JSON Schema. Each subschema with a title gets a section.
func TestPolicyPageIsCurrent(t *testing.T) {
	w := policyWriter{t: t, root: new(subschema), places: map[*subschema][]string{}}
	testkit.Check(t, yaml.Unmarshal(schemas.Policy, w.root))
	w.page.Block("## Top level")
	w.writeKeys(w.root)
	w.findSections(w.root, "")
	for _, section := range w.sections {
		w.page.Block("## %s", section.Title)
		opening := "These keys go under " + codeList(w.places[section], "or") + ". "
		for paragraph := range strings.SplitSeq(section.Description, "\n\n") {
			if !slices.Contains(w.meanings, paragraph) {
				w.page.Paragraph(opening + paragraph)
				opening = ""
			}
		}
		w.page.Paragraph(opening)
		w.writeKeys(section)
	}
	w.page.Check(t, "policy.md", *update)
}

// subschema is what the page shows of one part of the JSON Schema. It is decoded as YAML, which keeps keys in order.
type subschema struct {
	Title, Description   string
	Ref                  string `yaml:"$ref"`
	Type, Const, Default any
	Minimum, Maximum     *int
	Enum, Required       []string
	Items                *subschema
	AnyOf                []*subschema `yaml:"anyOf"`
	Values               *subschema   `yaml:"additionalProperties"`
	Properties           properties
	Definitions          map[string]*subschema
}

// UnmarshalYAML reads a boolean schema as an empty one.
func (s *subschema) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	type plain subschema
	return node.Decode((*plain)(s))
}

type property struct {
	name string
	*subschema
}

type properties []property

func (p *properties) UnmarshalYAML(node *yaml.Node) error {
	for pair := range slices.Chunk(node.Content, 2) {
		value := new(subschema)
		if err := pair[1].Decode(value); err != nil {
			return err
		}
		*p = append(*p, property{pair[0].Value, value})
	}
	return nil
}

type policyWriter struct {
	t        *testing.T
	page     manual.Page
	root     *subschema
	sections []*subschema
	meanings []string                // the paragraphs that a table has shown, which a section need not repeat
	places   map[*subschema][]string // where in a policy each section's keys may be written
}

// definition returns the definition that s refers to, or nil. If s refers to one of its keys, isKey is true.
func (w *policyWriter) definition(s *subschema) (definition *subschema, isKey bool) {
	name, _, isKey := strings.Cut(strings.TrimPrefix(s.Ref, "#/definitions/"), "/properties/")
	return w.root.Definitions[name], isKey
}

// resolve returns the definition that s refers to, or else s.
func (w *policyWriter) resolve(s *subschema) *subschema {
	if definition, isKey := w.definition(s); definition != nil && !isKey {
		return definition
	}
	return s
}

// sectionOf returns the section that describes the value, items or entries of s, and the path from s to its keys.
func (w *policyWriter) sectionOf(s *subschema) (section *subschema, path string) {
	if s == nil {
		return nil, ""
	}
	s = w.resolve(s)
	if s.Title != "" {
		return s, ""
	}
	for _, inner := range append([]*subschema{s.Items}, s.AnyOf...) {
		if section, path := w.sectionOf(inner); section != nil {
			return section, path
		}
	}
	section, path = w.sectionOf(s.Values)
	return section, ".NAME" + path
}

// findSections notes the sections under s, in the order of the schema.
func (w *policyWriter) findSections(s *subschema, prefix string) {
	for _, p := range s.Properties {
		section, path := w.sectionOf(p.subschema)
		if section == nil {
			continue
		}
		place := prefix + p.name + path
		w.places[section] = append(w.places[section], place)
		if !slices.Contains(w.sections, section) {
			w.sections = append(w.sections, section)
			w.findSections(section, place+".")
		}
	}
}

// writeKeys writes the table of a section's keys, and then names the keys that it shares with other sections.
func (w *policyWriter) writeKeys(section *subschema) {
	w.page.Table([]string{"Key", "Value", "Meaning"}, w.rows(section, ""))
	var owners []*subschema
	shared := map[*subschema][]string{}
	for _, p := range section.Properties {
		if owner, isKey := w.definition(p.subschema); isKey {
			if shared[owner] == nil {
				owners = append(owners, owner)
			}
			shared[owner] = append(shared[owner], p.name)
		}
	}
	for _, owner := range owners {
		w.page.Paragraph(fmt.Sprintf("You can also write %s, as under %s.", codeList(shared[owner], "and"), link(owner)))
	}
}

// rows returns a row for each key of s, and for the keys inside those that have no section.
func (w *policyWriter) rows(s *subschema, prefix string) (rows [][]string) {
	if s == nil {
		return nil
	}
	for _, p := range s.Properties {
		if _, isShared := w.definition(p.subschema); isShared {
			continue
		}
		key, resolved := prefix+p.name, w.resolve(p.subschema)
		meaning, _, _ := strings.Cut(cmp.Or(p.Description, resolved.Description), "\n\n")
		if !strings.HasSuffix(meaning, ".") {
			w.t.Errorf("the schema must describe %s in a sentence, and has %q", key, meaning)
		}
		w.meanings = append(w.meanings, meaning)
		byDefault := ""
		if slices.Contains(s.Required, p.name) {
			byDefault = " (required)"
		} else if value := cmp.Or(p.Default, resolved.Default); value != nil {
			byDefault = " (default: " + code(value) + ")"
		}
		if section, _ := w.sectionOf(p.subschema); section != nil {
			rows = append(rows, []string{code(key), link(section) + byDefault, meaning})
			continue
		}
		rows = append(rows, []string{code(key), w.valueOf(p.subschema) + byDefault, meaning})
		rows = slices.Concat(rows, w.rows(p.subschema, key+"."), w.rows(p.Values, key+".NAME."))
	}
	return rows
}

// valueOf says what kind of value s takes.
func (w *policyWriter) valueOf(s *subschema) string {
	switch name := strings.TrimPrefix(s.Ref, "#/definitions/"); name {
	case "expression", "expressions", "names", "duration", "grants":
		return name
	}
	s = w.resolve(s)
	switch {
	case s.Const != nil:
		return code(s.Const)
	case s.Enum != nil:
		return codeList(s.Enum, "or")
	case s.Minimum != nil && s.Maximum != nil:
		return fmt.Sprintf("%d to %d", *s.Minimum, *s.Maximum)
	}
	types, isList := s.Type.([]any)
	if !isList {
		types = []any{s.Type}
	}
	var words []string
	for _, name := range types {
		if name != "null" {
			words = append(words, cmp.Or(typeWords[name], fmt.Sprint(name)))
		}
	}
	return manual.JoinWords(words, "or")
}

// typeWords has YAML's words for JSON Schema's types, where they differ.
var typeWords = map[any]string{"object": "map", "array": "list"}

func link(section *subschema) string {
	return fmt.Sprintf("[%s](#%s)", section.Title, strings.ToLower(strings.ReplaceAll(section.Title, " ", "-")))
}

func code(value any) string { return fmt.Sprintf("`%v`", value) }

func codeList(values []string, conjunction string) string {
	var words []string
	for _, value := range values {
		words = append(words, code(value))
	}
	return manual.JoinWords(words, conjunction)
}
