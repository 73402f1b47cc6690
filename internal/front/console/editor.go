package console

import "strings"

// editor is a text field with numbered lines. The id of each number is the field's name, a hyphen and the number.
type editor struct {
	Name, Text string
	Lines      []int
}

func editorOf(name, text string) editor {
	e := editor{Name: name, Text: text}
	// A longer text is refused, and its numbers would make the page many times as large.
	for n := range min(strings.Count(text, "\n"), maxPlayText) + 1 {
		e.Lines = append(e.Lines, n+1)
	}
	return e
}

// PolicyEditor returns the field for the policy.
func (p playgroundPage) PolicyEditor() editor { return editorOf("policy", p.Policy) }

// EventsEditor returns the field for the events.
func (p playgroundPage) EventsEditor() editor { return editorOf("events", p.Events) }
