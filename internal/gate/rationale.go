package gate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// This file words objections for people. The model reads only their messages.

// maxListedValues is how many values stand in for the words of a rule that has none.
const maxListedValues = 6

// failCondition objects for a rule whose `require` is false, and says why in plain words.
func (c *call) failCondition(rule *policy.Rule) {
	o := objection{
		verdict: rule.Else, reason: event.RuleFailed, check: &rule.Check, message: messageOf(&rule.Check, "rule"),
	}
	o.expression = strings.Join(strings.Fields(rule.Require.Source), " ")
	o.cause = rule.Require.Cause(&c.scope)
	if o.cause != nil && o.cause.IsConcern {
		c.object(o.withConcern())
		return
	}
	o.values = rule.Require.Values(&c.scope)
	if o.cause != nil {
		o.rationale, o.withoutFacts = o.cause.Text, o.cause.WithoutFacts
	} else {
		notMet := fmt.Sprintf("the rule %q is not met", rule.Name)
		arguments, others := describeValues(o.values)
		o.rationale, o.withoutFacts = notMet+where(slices.Concat(arguments, others)), notMet+where(arguments)
	}
	origins := c.inputs.origins(c.gate.newMask())
	o.rationale += origins
	o.withoutFacts += origins
	c.object(o)
}

// withConcern puts the concern that is an objection's cause before its message, and tells approvers what to edit.
func (o objection) withConcern() objection {
	text := o.cause.Text
	o.message = strings.ToUpper(text[:1]) + text[1:] + ". " + o.message
	o.rationale = text
	if edit := o.cause.Remedy.Text; edit != "" {
		o.rationale += "; to let such calls run, " + edit
	}
	o.withoutFacts = o.rationale
	return o
}

// describeValues says what each value that a rule read is.
func describeValues(values map[string]string) (arguments, others []string) {
	for _, label := range slices.Sorted(maps.Keys(values)) {
		name, isArgument := strings.CutPrefix(label, "args.")
		statement := name + " is " + hint.Clip(values[label], 80)
		if isArgument {
			arguments = append(arguments, statement)
		} else {
			others = append(others, statement)
		}
	}
	return arguments, others
}

func where(statements []string) string {
	if len(statements) == 0 {
		return ""
	}
	return ", where " + strings.Join(statements[:min(len(statements), maxListedValues)], ", ")
}

// question returns what the host's prompt asks its user.
func (c *call) question() string {
	var parts []string
	for _, o := range c.objections {
		if !o.isAsk() {
			continue
		}
		if o.cause != nil && o.cause.IsConcern { // its message is for the model, and says the same
			parts = append(parts, strings.ToUpper(o.rationale[:1])+o.rationale[1:]+".")
			continue
		}
		parts = append(parts, o.message)
		if why := c.rationaleForCaller(&o); why != "" {
			parts = append(parts, "Why: "+why+".")
		}
	}
	return hint.Printable(strings.Join(parts, " "))
}

// rationaleForCaller returns an objection's rationale without facts' values or a judge's words, or "". A host or an MCP
// client that has nobody to ask may hand its question to the model.
func (c *call) rationaleForCaller(o *objection) string {
	read := c.inputs.read
	hasNoCondition := func(rule *policy.Rule) bool { return rule.ID == o.check.ID && rule.Require == nil }
	switch {
	case slices.ContainsFunc(c.tool.Rules, hasNoCondition): // someone outside answered it, or its message says all
		return ""
	case read == nil, len(read.Facts)+len(read.Keys) == 0, o.check.Line == 0:
		// A built-in rule has no line, and reads no fact.
		return o.rationale
	case o.cause != nil:
		return o.cause.WithoutFacts
	}
	return ""
}
