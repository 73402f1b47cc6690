package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// ofOrigin returns what would satisfy the built-in rule `origin`.
func (a adviser) ofOrigin() (changes []Change) {
	var traced []ledger.Origin
	if a.read != nil {
		traced = slices.DeleteFunc(slices.Clone(a.read.Origins), func(o ledger.Origin) bool { return o.Argument == "" })
	}
	isCritical, effect := a.tool.Effect == origin.Critical, a.policy.PlaceInTool(a.name, "effect")
	if len(traced) > 0 {
		changes = append(changes, Change{
			Text: "have the user name the value (try that with --prompt), or approve it with --remember session",
		})
	} else if len(a.tool.Targets) == 0 {
		changes = append(changes,
			Change{Place: effect, Text: "under `targets`, name the arguments that say what the tool acts on"})
	}
	for _, o := range traced {
		change, isKnown := a.ofTrace(o)
		if isKnown && !slices.Contains(changes, change) && len(changes) <= origin.MaxShown {
			changes = append(changes, change)
		}
	}
	isRecord := func(o ledger.Origin) bool { return o.Origin == origin.Record }
	if isCritical && (len(traced) == 0 || slices.ContainsFunc(traced, isRecord)) {
		return append(changes, Change{
			Place: effect, Text: "if what the tool does can be undone, say so", Write: "effect: write",
		})
	}
	if slices.ContainsFunc(traced, func(o ledger.Origin) bool { return !o.InText }) {
		text := "if the argument does not say to whom, to where or on what the tool acts, take it out of `targets`"
		changes = append(changes, Change{Place: cmp.Or(a.policy.PlaceInTool(a.name, "targets"), effect), Text: text})
	}
	return changes
}

// ofTrace returns what would make a value that a result held count as a record. That is no help to a critical call.
func (a adviser) ofTrace(o ledger.Origin) (change Change, isKnown bool) {
	if o.Origin != origin.Text || o.Tool == "" || o.ModelFirst || o.Stored || o.InText ||
		a.tool.Effect == origin.Critical {
		return change, false
	}
	change.Place = a.policy.PlaceOfTool(o.Tool)
	switch {
	case o.Field != "":
		change.Text = fmt.Sprintf("only if no outsider can write the field `%s` of what `%s` returns, vouch for it",
			o.Field, o.Tool)
		change.Write = "trust: " + yamlWord(fmt.Sprintf("field(result, %s)", strictjson.Encode(o.Field)))
	case !a.policy.Tool(o.Tool, nil).ReturnsRecords:
		change.Text = fmt.Sprintf("only if `%s` returns your own system's records, and no file or page, say so", o.Tool)
		change.Write = "returns: records"
	}
	return change, change.Text != ""
}
