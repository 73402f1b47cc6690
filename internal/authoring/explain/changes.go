package explain

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// adviser works out what would remove the objections to one call.
type adviser struct {
	policy *policy.Policy
	state  store.Reader
	name   string
	tool   *policy.Tool
	caller event.Caller
	read   *ledger.Read
}

func (a adviser) cause(o gate.Objection) Cause {
	c := Cause{Rule: o.Rule, Verdict: o.Verdict, DryRun: o.DryRun, Why: o.Rationale, Expression: o.Expression}
	if o.Message != o.Rationale && o.Verdict != event.Allow {
		c.Message = o.Message
	}
	if o.Check == nil {
		c.Changes = a.ofStage(o)
		return c
	}
	if o.Cause != nil && o.Cause.IsConcern { // its remedy is among the changes
		c.Why, c.Expression = o.Cause.Text, ""
	}
	c.Place = policy.Place{File: o.Check.File, Line: o.Check.Line}
	if o.Check.ID == origin.Rule && c.Line == 0 {
		c.Place = a.policy.PlaceInTool(a.name, "effect")
	}
	if total, amount, most, isOver := limitFigures(o.Rationale); isOver {
		c.Why = fmt.Sprintf("the total so far is %s, this call adds %s, and the most is %s", total, amount, most)
	}
	if o.Reason == event.RuleError {
		c.Why, c.Message, c.isError = "it could not be checked: "+rootError(o.Rationale), "", true
	}
	c.Changes = a.ofCheck(o)
	return c
}

var errorInLet = lazy.Regexp("(?s)^there is no `\\w+` for these arguments \\((.*)\\)$")

// rootError returns an expression's error without the `let` values that passed it on.
func rootError(text string) string {
	if match := errorInLet().FindStringSubmatch(text); match != nil {
		return rootError(match[1])
	}
	return text
}

func (a adviser) ofStage(o gate.Objection) []Change {
	switch o.Reason {
	case event.Frozen:
		return a.ofFreeze(o)
	case event.ToolNotAllowlisted:
		return a.ofUnlisted()
	case event.ToolChanged:
		place := policy.Place{File: a.policy.DefinitionsFile}
		return []Change{{Place: place, Text: "review the tool's definition, and accept it", Run: "tollbar pin"}}
	case event.SchemaMissing:
		return []Change{
			{Text: "pin the tool's definition", Run: "tollbar pin -- YOUR-MCP-SERVER"},
			{Place: a.policy.PlaceOfTool(a.name), Text: "give the tool a schema; " +
				"this one takes any arguments", Write: "schema: true"},
		}
	case event.ArgumentsInvalid:
		return a.ofArguments(o.Rationale)
	case event.GrantMissing:
		return a.ofGrants()
	case event.ContentBlocked:
		return []Change{
			{Place: a.policy.PlaceOfKey("screen"), Text: "take the text out, or give the detector a milder action"},
		}
	}
	return nil
}

func (a adviser) ofFreeze(o gate.Objection) (changes []Change) {
	if o.Rule != string(event.Frozen) {
		return ofFinding(o.Rule)
	}
	all, _ := control.FreezesOf(a.state, &a.caller) // without them, there is only less advice
	for _, f := range all {
		text := fmt.Sprintf("lift the freeze that %s set at %s", f.By, localTime(f.Since))
		if f.Note != "" {
			text += fmt.Sprintf(" (%q)", f.Note)
		}
		changes = append(changes,
			Change{Text: text, Run: "tollbar unfreeze" + flag("agent", f.Agent) + flag("user", f.User)})
	}
	return changes
}

func ofFinding(id string) []Change {
	return []Change{
		{Text: "dismiss the finding that holds the session", Run: "tollbar findings dismiss " + shellWord(id)},
	}
}

func (a adviser) ofUnlisted() []Change {
	place := a.policy.PlaceOfKey("tools")
	if place.File != a.policy.File {
		place = policy.Place{File: a.policy.File}
	}
	change := Change{Place: place, Text: "list the tool under `tools`"}
	if meant := hint.Nearest(a.name, a.policy.Patterns()); meant != "" {
		change.Text = fmt.Sprintf("unless `%s` was meant, %s", meant, change.Text)
	}
	switch {
	case glob.IsPattern(a.name): // as a key, its name would let other tools in
	case a.tool.Unusable != nil:
		change.Write = yamlWord(a.name) + ": {schema: true}"
	default:
		change.Write = yamlWord(a.name) + ": {}"
	}
	if classify.IsAnswerName(a.name) && !glob.IsPattern(a.name) {
		const text = "if it only carries a framework's structured output, list it so under `tools`"
		change.Text = "if it runs something, " + change.Text
		return []Change{{Place: place, Text: text, Write: yamlWord(a.name) + ": {answer: true}"}, change}
	}
	return []Change{change}
}

func (a adviser) ofArguments(why string) []Change {
	entry := a.policy.PlaceOfTool(a.name)
	switch {
	case strings.Contains(why, "is set by the gate"):
		return []Change{
			{Place: a.policy.PlaceInTool(a.name,
				"bind"), Text: "`bind` sets this argument from what the host says of the caller"},
		}
	case strings.Contains(why, "is not an argument of this tool"):
		return []Change{
			{Place: entry, Text: "correct the argument's name, " +
				"or accept arguments that no schema declares", Write: "extra: allow"},
		}
	}
	var changes []Change
	if own := a.policy.PlaceInTool(a.name, "schema"); own.Line > 0 {
		changes = append(changes, Change{Place: own, Text: "correct the arguments, or loosen this schema"})
	}
	if changes == nil || a.policy.Definitions[a.name] != nil {
		pinned := cmp.Or(policy.Place{File: a.policy.DefinitionsFile}, entry)
		changes = append(changes,
			Change{Place: pinned, Text: "correct the arguments to fit the tool's pinned definition"})
	}
	return changes
}

func (a adviser) ofGrants() (changes []Change) {
	for _, choices := range a.tool.Grants.Missing(a.caller.Grants) {
		example := flag("grant", choices[0])
		text := fmt.Sprintf("give the caller the grant, as with%s, or take %q out of `grants`", example, choices[0])
		if len(choices) > 1 {
			text = fmt.Sprintf("give the caller one of the grants %q, as with%s, or add one of theirs to `any`",
				choices, example)
		}
		changes = append(changes, Change{Place: a.policy.PlaceOfGrant(a.name, choices), Text: text})
	}
	return changes
}

// limitFigures reads the rationale of a limit, which is all that a record keeps of its total.
func limitFigures(rationale string) (total, amount, most string, ok bool) {
	match := overLimit().FindStringSubmatch(rationale)
	if match == nil {
		return "", "", "", false
	}
	return match[1], match[2], match[3], true
}

var overLimit = lazy.Regexp(`^(\S+) \+ (\S+) is over (\S+)$`)

func (a adviser) ofLimit(l *policy.Limit, rationale string) []Change {
	total, amount, _, isOver := limitFigures(rationale)
	before, errBefore := number.Parse(total)
	added, errAdded := number.Parse(amount)
	if !isOver || errBefore != nil || errAdded != nil {
		return nil
	}
	write := "max: " + number.Format(new(big.Rat).Add(before, added))
	changes := []Change{{Place: a.policy.PlaceIn(l.Max, 0), Text: "raise the limit to at least this", Write: write}}
	if before.Sign() > 0 {
		changes = append(changes, Change{
			Text: "find the counter, and give its charges back with `tollbar limits release ID`",
			Run:  "tollbar limits list",
		})
	}
	return changes
}

// flag returns a flag with a space before it, or "" if it has no value.
func flag(name, value string) string {
	if value == "" {
		return ""
	}
	return " --" + name + " " + shellWord(value)
}

// shellWord quotes a text for a command line. One that no shell can take becomes a placeholder.
func shellWord(text string) string {
	quoted, err := syntax.Quote(text, syntax.LangBash)
	if err != nil {
		return "NAME"
	}
	return quoted
}

var plainWord = lazy.Regexp(`^[A-Za-z_][\w.-]*$`)

// yamlWord quotes a text for YAML, unless it is a plain name.
func yamlWord(text string) string {
	if plainWord().MatchString(text) && !slices.Contains([]string{"true", "false", "null"}, strings.ToLower(text)) {
		return text
	}
	if hint.Printable(text) == text && !strings.ContainsAny(text, "\n\t") {
		return yamledit.SingleQuoted(text)
	}
	return string(strictjson.Encode(text))
}
