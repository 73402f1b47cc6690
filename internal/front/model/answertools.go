package model

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// A framework may take the model's structured output as the call of a tool. With that tool hidden, the run cannot end,
// and the framework does not know why. So the request is refused with the line that the policy lacks. These guesses
// only choose an error, and let nothing pass.

// className matches how LangChain and Instructor name such a tool: after the class of the output.
var className = lazy.Regexp(`^[A-Z][A-Za-z0-9]*$`)

// noteHiddenAnswer notes a hidden function if its name fits, and the policy either does not list it or pins it.
func (t *turn) noteHiddenAnswer(l *listing, tool raw) {
	d, err := tooldef.Parse(tool)
	if err != nil || !classify.IsAnswerName(d.Name) && !className().MatchString(d.Name) {
		return
	}
	entry := t.gate.Policy.Tool(d.Name, d)
	isHiddenOnPurpose := entry.IsAnswer || entry.Listed && !entry.Grants.Admits(t.caller.Grants)
	if !isHiddenOnPurpose {
		l.hiddenAnswers = append(l.hiddenAnswers, d)
	}
}

// checkAnswerTools refuses a request whose run seems unable to end without a hidden tool.
func (t *turn) checkAnswerTools(request object) error {
	l := t.listing
	if l.hiddenAnswers == nil || t.endpoint.action != generating {
		return nil
	}
	mustCall, chosen := choiceOf(request)
	isAlone := !slices.ContainsFunc(l.offered, className().MatchString) // or it is how this agent names all its tools
	for _, d := range l.hiddenAnswers {
		isNeeded := mustCall && (chosen == d.Name || chosen == "" && (isAlone || classify.IsAnswerName(d.Name)))
		if !isNeeded && !classify.IsAnswer(d) && d.Name != "StructuredOutput" {
			continue
		}
		const format = "the tool %q is hidden from the model, and it seems to carry your framework's " +
			"structured output. If it runs nothing, give it this line under `tools` in the policy: " +
			"`%s: {answer: true}`. Otherwise list and pin it as any tool, or leave it out of the request"
		key := d.Name
		if strings.HasPrefix(key, "final_result_") { // Pydantic AI has one for each type of a union
			key = `"final_result*"`
		}
		return web.Fail(http.StatusBadRequest, format, d.Name, key)
	}
	return nil
}

// choiceOf reads a request's choice of tools, in any format: whether the model must call one, and which if only one.
func choiceOf(request object) (mustCall bool, name string) {
	choice := open(request.Get("tool_choice"))
	name = cmp.Or(choice.Text("name"), open(choice.Get("function")).Text("name"))
	modes := []string{request.Text("tool_choice"), choice.Text("type"), choice.Text("mode")}
	for _, key := range []string{"toolConfig", "tool_config"} {
		calling := open(camel(open(request.Get(key))).Get("functionCallingConfig"))
		modes = append(modes, strings.ToLower(calling.Text("mode")))
	}
	return name != "" || slices.Contains(modes, "required") || slices.Contains(modes, "any"), name
}
