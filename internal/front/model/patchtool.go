package model

import (
	"slices"

	"github.com/tollbar/tollbar/internal/event/history"
)

// In Responses, Codex declares apply_patch as a `custom` tool, whose calls hold text in place of JSON. The gate judges
// it as a function with the one argument `input`. Other custom tools stay hidden, since no preset can read their text.

// isPatchTool reports whether a declaration is of that tool, and the policy has not let it pass unchecked.
func (t *turn) isPatchTool(kind string, tool raw) bool {
	_, isResponses := t.format.(responses)
	return isResponses && kind == "custom" && open(tool).Text("name") == history.PatchTool && !t.isUnchecked(kind)
}

// asFunction returns a declaration as the gate judges it. The patch tool's grammar goes into the description, so that
// it is pinned and screened too.
func (t *turn) asFunction(d declaration) declaration {
	if !t.isPatchTool(d.Kind, d.Tool) {
		return d
	}
	tool := open(d.Tool)
	return declaration{Tool: encode(fields{
		"type": "function", "name": history.PatchTool,
		"description": tool.Text("description") + string(tool.Get("format")),
		"parameters":  raw(`{"type":"object","required":["input"],"properties":{"input":{"type":"string"}}}`),
	})}
}

func (t *turn) asFunctions(declared []declaration) []declaration {
	declared = slices.Clone(declared)
	for i, d := range declared {
		declared[i] = t.asFunction(d)
	}
	return declared
}

// filterPatchTool is filter for the patch tool. It hides one that the gate would have to change, or bind arguments of.
func (t *turn) filterPatchTool(l *listing, shown, tool raw) raw {
	judged := open(t.asFunction(declaration{"custom", tool}).Tool)
	isChanged := open(shown).Text("description") != judged.Text("description")
	if shown == nil || isChanged || len(t.gate.Policy.Tool(history.PatchTool, nil).Bound()) > 0 {
		l.hidden = append(l.hidden, history.PatchTool)
		return nil
	}
	l.offered, l.offersPatch = append(l.offered, history.PatchTool), true
	return tool
}

// judgePatch is judgeItem for a call of the patch tool.
func (t *turn) judgePatch(item object) object {
	var invalid error
	if item.Text("status") == "incomplete" {
		invalid = errCutShort
	}
	arguments, notice := t.judge(item.Text("call_id"), history.PatchTool, history.PatchArguments(item), invalid)
	if arguments == nil {
		return t.refuseCall(item, notice)
	}
	return with(item, "input", open(arguments).Text("input"))
}
