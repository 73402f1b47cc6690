package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file says what passes in an answer without being judged: what is no call, and what belongs to a tool under
// `unchecked`. A function's call never does, whatever that list has.

var (
	// echoedItems repeat what a client set up or returned. A client runs nothing for them, and the tools in them are
	// filtered when they come back.
	echoedItems = []string{"additional_tools", "configuration_update", "compaction_trigger", "function_call_output"}
	// itemTools names the hosted tool behind each type of item that is not named for it.
	itemTools = map[string]string{
		"mcp_list_tools": "mcp", "mcp_approval_request": "mcp", "mcp_approval_response": "mcp",
		"program": "programmatic_tool_calling", "agent_message": "multi_agent", "video_metadata_call": "video_read",
		"custom_tool_call": "custom",
	}
	// variantEnds are globs of what follows a tool's name in the kinds that give the same items.
	variantEnds = []string{"_preview", "_use_preview", "_20*", "_preview_20*"}
	// screenActions are the functions that Gemini's computerUse tool declares by itself.
	screenActions = []string{
		"open_web_browser", "wait_5_seconds", "go_back", "go_forward", "search", "navigate", "click_at", "hover_at",
		"type_text_at", "key_combination", "scroll_document", "scroll_at", "drag_and_drop",
	}
)

// isUncheckedItem reports whether an item of Responses is named under `unchecked`, or belongs to a tool that is.
func (t *turn) isUncheckedItem(kind string) bool {
	call := strings.TrimSuffix(kind, "_output")
	if call == "function_call" {
		return false
	}
	tool := cmp.Or(itemTools[call], strings.TrimSuffix(call, "_call"))
	isVariant := func(listed string) bool {
		end, isOfTool := strings.CutPrefix(listed, tool)
		return isOfTool && glob.MatchAny(variantEnds, end)
	}
	return t.isUnchecked(kind) || t.isUnchecked(call) || t.isUnchecked(tool) ||
		t.isUnchecked(tool+"_preview") || t.isUnchecked(tool+"_use_preview") ||
		slices.ContainsFunc(t.provider.Unchecked, isVariant) ||
		t.listing != nil && slices.ContainsFunc(t.listing.offeredKinds, isVariant)
}

// passesItem reports whether an item of Responses passes.
func (t *turn) passesItem(item object) bool {
	kind := item.Text("type")
	if slices.Contains(plainItems, kind) {
		return t.unknownMember(item) == "" && t.unknownPart(item.Get("content")) == ""
	}
	if slices.Contains(echoedItems, kind) {
		return t.unknownMember(item, "tools") == ""
	}
	return t.isUncheckedItem(kind)
}

// passesBlock reports whether a block of Anthropic's passes.
func (t *turn) passesBlock(kind string) bool {
	return slices.Contains(plainBlocks, kind) || kind == connectorKind && !t.screens ||
		kind != "tool_use" && t.isUnchecked(kind) || len(t.provider.Unchecked) > 0 && glob.MatchAny(hostedBlocks, kind)
}

// passesChatCall reports whether a call in Chat is of an offered tool that is no function, such as a `custom` one.
func (t *turn) passesChatCall(call object) bool {
	kind := call.Text("type")
	name := open(call.Get(kind)).Text("name")
	return slices.Contains(t.listing.offeredKinds, kind) && (name == "" || !t.listing.declares(name))
}

// isUnknownCall reports whether a member of Gemini's part may be a call that cannot be judged. The model's own reading
// of a video or a sound comes as a toolCall, with no tool declared.
func (t *turn) isUnknownCall(m strictjson.Member) bool {
	if slices.Contains(hostedParts, m.Name) {
		details := open(m.Value)
		isMedia := cmp.Or(details.Text("toolType"), details.Text("tool_type")) == "MEDIA_PROCESSING"
		return len(t.provider.Unchecked) == 0 && !isMedia
	}
	return m.Name != "functionCall" && toolWords().MatchString(m.Name) && !strictjson.IsAbsent(m.Value) &&
		!t.isUnchecked(m.Name)
}

// isScreenAction reports whether Gemini's call is of its computerUse tool, and that is offered.
func (t *turn) isScreenAction(name string) bool {
	return t.listing.offers("computer") && !t.listing.declares(name) &&
		(slices.Contains(screenActions, name) || t.isUnchecked(name))
}
