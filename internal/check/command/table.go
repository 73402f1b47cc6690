package command

import (
	"fmt"
	"slices"
	"strings"
)

// program is a parsed section.
type program struct {
	rows      []row
	values    []valueOptions
	attached  []string
	stops     [][]choice
	folder    []string
	elsewhere []string
	like      []string
	styles    []string
	sets      map[string][]string
	named     map[string]bool // every option that the section mentions
}

// choice holds the alternatives for one word.
type choice []string

// valueOptions holds options that take a value once the operands match after.
type valueOptions struct {
	after []choice
	names []string
}

type row struct {
	adds       bool // the search goes on after it
	operands   []choice
	conditions []condition
	actions    []action
}

// condition asks for an option, or with no names for an operand in any place.
type condition struct {
	negated bool
	names   []string
	values  choice
}

// action is an effect, or a way to find more of them, with what stands in its brackets.
type action struct {
	name      string
	selectors []string
}

var styleNames = []string{
	"abbreviations", "single-dash", "slashes", "any-case", "help-first", "pathspecs", "strings-count",
}

func (p *program) has(style string) bool { return slices.Contains(p.styles, style) }

func parseSection(body string) (*program, error) {
	p := &program{sets: map[string][]string{}, named: map[string]bool{}}
	for _, line := range logicalLines(body) {
		parse := p.parseSetting
		if strings.Contains(line, "=>") {
			parse = p.parseRow
		}
		if err := parse(line); err != nil {
			return nil, fmt.Errorf("%q: %w", line, err)
		}
	}
	return p, nil
}

// logicalLines joins continued lines, and leaves out comments and examples.
func logicalLines(body string) (lines []string) {
	for line := range strings.Lines(body) {
		text := strings.TrimSpace(line)
		switch {
		case text == "" || text[0] == '#' || strings.HasPrefix(text, "$ "):
		case line[0] != ' ' || lines == nil:
			lines = append(lines, text)
		case strings.HasSuffix(lines[len(lines)-1], "|"):
			lines[len(lines)-1] += text
		default:
			lines[len(lines)-1] += " " + text
		}
	}
	return lines
}

func (p *program) parseSetting(line string) error {
	key, text, _ := strings.Cut(line, " ")
	words := strings.Fields(text)
	if len(words) == 0 {
		return fmt.Errorf("a row needs =>, and a setting needs words")
	}
	switch key {
	case "values":
		scope, names, isScoped := strings.Cut(text, ": ")
		if !isScoped {
			scope, names = "", text
		}
		after, err := p.choices(strings.Fields(scope))
		p.values = append(p.values, valueOptions{after, p.options(strings.Fields(names))})
		return err
	case "stop":
		after, err := p.choices(words)
		p.stops = append(p.stops, after)
		return err
	case "set":
		all, err := p.choice(strings.Join(words[1:], "|"))
		p.sets[words[0]] = all
		return err
	case "attached":
		p.attached = append(p.attached, p.options(words)...)
	case "flags":
		p.options(words)
	case "folder":
		p.folder = p.options(words)
	case "elsewhere":
		p.elsewhere = p.options(words)
	case "like":
		p.like = words
	case "style":
		if slices.ContainsFunc(words, func(style string) bool { return !slices.Contains(styleNames, style) }) {
			return fmt.Errorf("the styles are %s", strings.Join(styleNames, ", "))
		}
		p.styles = append(p.styles, words...)
	default:
		return fmt.Errorf("a row needs =>, and %q is no setting", key)
	}
	return nil
}

// options notes that the section names these options, and returns them in their usual spelling.
func (p *program) options(names []string) []string {
	spelt := make([]string, len(names))
	for i, name := range names {
		spelt[i] = p.spelling(name)
		p.named[spelt[i]] = true
	}
	return spelt
}

// spelling returns the one form of an option that the program lets one write in several.
func (p *program) spelling(name string) string {
	if p.has("any-case") {
		name = strings.ToLower(name)
	}
	if p.has("single-dash") && name != "--" && strings.HasPrefix(name, "-") {
		name = "--" + strings.TrimLeft(name, "-")
	}
	return name
}

func (p *program) choices(words []string) (all []choice, err error) {
	for _, word := range words {
		c, err := p.choice(word)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

// choice splits a word into its alternatives, with sets spelt out. A lone @, or @ before a *, is plain text.
func (p *program) choice(word string) (c choice, err error) {
	for alternative := range strings.SplitSeq(word, "|") {
		name, isSet := strings.CutPrefix(alternative, "@")
		switch {
		case !isSet || name == "" || strings.Contains(name, "*"):
			c = append(c, alternative)
		case p.sets[name] == nil:
			return nil, fmt.Errorf("no set above is named %q", name)
		default:
			c = append(c, p.sets[name]...)
		}
	}
	return c, nil
}

func (p *program) parseRow(line string) error {
	pattern, effects, _ := strings.Cut(line, "=>")
	var r row
	pattern, r.adds = strings.CutPrefix(pattern, "+ ")
	for word := range strings.FieldsSeq(pattern) {
		if err := p.addToPattern(&r, word); err != nil {
			return err
		}
	}
	for effects = strings.TrimSpace(effects); effects != "" &&
		effects != "nothing"; effects = strings.TrimSpace(effects) {
		var act action
		act.name, _, _ = strings.Cut(effects, " ")
		name, _, hasBrackets := strings.Cut(act.name, "(")
		act.name, effects = name, effects[len(name):]
		if hasBrackets {
			var inside string
			inside, effects, _ = strings.Cut(effects[1:], ")")
			act.selectors = strings.Fields(inside)
		}
		r.actions = append(r.actions, act)
	}
	p.rows = append(p.rows, r)
	return nil
}

func (p *program) addToPattern(r *row, word string) error {
	word, negated := strings.CutPrefix(word, "!")
	c, err := p.choice(word)
	switch {
	case err != nil:
		return err
	case p.isOption(c[0]):
		names, values, hasValues := strings.Cut(strings.Join(c, "|"), "=")
		wanted := condition{negated: negated, names: p.options(strings.Split(names, "|"))}
		if hasValues {
			wanted.values, err = p.choice(strings.ToLower(values))
		}
		r.conditions = append(r.conditions, wanted)
	case negated:
		r.conditions = append(r.conditions, condition{negated: true, values: c})
	default:
		r.operands = append(r.operands, c)
	}
	return err
}

func (p *program) isOption(text string) bool {
	return len(text) > 1 && (text[0] == '-' || text[0] == '/' && p.has("slashes"))
}
