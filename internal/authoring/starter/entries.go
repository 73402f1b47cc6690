package starter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// tool is a definition, with what is known of it.
type tool struct {
	classify.Class
	*tooldef.Definition
	input    *schema.Schema
	isAnswer bool
	problem  string // why it is left out
}

// describe classifies tools, in order of name.
func describe(definitions tooldef.Set) (tools []tool) {
	for _, name := range definitions.Names() {
		t := tool{Definition: definitions[name]}
		var err error
		t.input, err = schema.Compile(t.Parameters())
		if err == nil && t.Output() != nil {
			_, err = schema.Compile(t.Output())
		}
		switch {
		case glob.IsPattern(name):
			t.problem = "its name would be read as a glob"
		case strings.Contains(name, "${"):
			t.problem = "its name would be read as a variable"
		case err != nil:
			t.problem = comment("its schema cannot be used: "+err.Error(), 200)
		case classify.IsAnswer(t.Definition):
			t.Effect, t.isAnswer = origin.Read, true
		default:
			t.Class = classify.Tool(t.Definition)
		}
		tools = append(tools, t)
	}
	return tools
}

// The groups of the allowlist, in order.
var headings = []string{
	"These only read, so they run. Comment out any that read too much.",
	"These read an address. They ask unless it came from you or from a record.",
	"These change something. They ask if a target came from text that anyone could have written.",
	"These cannot be undone, or change who has access. They ask unless you named each target.",
	"These always ask. To let safe calls through, put `effect` or `rules` in place of `ask`.",
	"These cannot be listed.",
}

// heading returns that of the tool's group.
func (t tool) heading() string {
	switch {
	case t.problem != "":
		return headings[5]
	case t.AlwaysAsks():
		return headings[4]
	}
	return headings[slices.Index([]origin.Effect{origin.Read, origin.Fetch, origin.Write, origin.Critical}, t.Effect)]
}

// entries writes the content of `tools`, with no indentation. Each group follows an empty line.
func entries(tools []tool) string {
	var text strings.Builder
	for _, heading := range headings {
		title := "\n# " + heading + "\n"
		for _, t := range tools {
			if t.heading() == heading {
				text.WriteString(title + t.entry() + "\n")
				title = ""
			}
		}
	}
	return text.String()
}

// entry writes a tool on one line, or on a few if it has a bound on an amount.
func (t tool) entry() string {
	name := yamledit.Scalar(t.Name)
	if t.problem != "" {
		return "# Left out: " + name + ", because " + t.problem
	}
	if t.isAnswer {
		return name + ": {answer: true}  # carries a framework's structured output, and runs nothing"
	}
	if !t.IsMCP && classify.IsAnswerName(t.Name) {
		t.Reason += "; if it only carries structured output, write {answer: true}"
	}
	var keys []string
	if t.Effect != "" {
		keys = append(keys, "effect: "+string(t.Effect))
	}
	if len(t.Targets) > 0 {
		keys = append(keys, "targets: "+yamledit.FlowList(t.Targets))
	}
	if t.ReturnsRecords {
		keys = append(keys, "returns: records")
	}
	switch {
	case t.AlwaysAsks():
		keys = append(keys, "ask: true")
	case t.Amount != nil:
		keys = append(keys, "limits:", "  - "+dailyCount(t.Harm))
		keys = append(keys, amountChecks(t.Amount)...)
		return fmt.Sprintf("%s:  # %s\n  %s", name, t.Reason, strings.Join(keys, "\n  "))
	case t.Harm != classify.NoHarm:
		keys = append(keys, "limits: ["+dailyCount(t.Harm)+"]")
	}
	return fmt.Sprintf("%s: {%s}  # %s", name, strings.Join(keys, ", "), t.Reason)
}
