package model

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// The types of item in a history of Responses.
var (
	// toolItems declare tools, or make the provider run one.
	toolItems = []string{
		"additional_tools", "configuration_update", "tool_search_output",
		"mcp_list_tools", "mcp_approval_request", "mcp_approval_response",
	}
	// plainItems pass in an answer too.
	plainItems = []string{
		"message", "reasoning", "compaction", "compaction_summary", "context_compaction", "reasoning_deadline",
		"current_time_reminder",
	}
	// pastCalls only tell of a call. Each may also have an item whose type ends in _output.
	pastCalls = []string{
		"function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call", "computer_call",
		"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
		"mcp_call", "clock_call",
		"tool_search_call", "video_read_call", "video_metadata_call", "multi_agent_call", "agent_message", "program",
	}
)

func (f responses) admit(t *turn, request object) (object, error) {
	if has(request, "conversation") || has(request, "prompt") || string(request.Get("background")) == "true" {
		return nil, web.Fail(http.StatusBadRequest,
			"`conversation`, `prompt` and `background` are not guarded; send the history, or previous_response_id")
	}
	if err := t.checkFields(request, "input", "tools", "multi_agent"); err != nil {
		return nil, err
	}
	for _, item := range items(request.Get("input")) {
		if err := f.checkItem(t, open(item)); err != nil {
			return nil, err
		}
	}
	if has(request, "previous_response_id") {
		t.continues = request.Text("previous_response_id")
		if _, err := t.continueThread("previous_response_id", t.continues); err != nil {
			return nil, err
		}
	}
	return t.withoutHosted(request, "multi_agent", "multi_agent"), nil
}

// itemType returns an item's type, or if it has none, the one that the API takes it for.
func itemType(item object) string {
	if has(item, "type") {
		return item.Text("type")
	}
	if has(item, "id") && !has(item, "role") {
		return "item_reference"
	}
	return "message"
}

func (responses) checkItem(t *turn, item object) error {
	kind, id := itemType(item), item.Text("id")
	var known []string
	switch {
	case kind == "item_reference" && !strings.HasPrefix(id, noticePrefix):
		return t.checkGranted("the id of an item_reference", id)
	case kind == "reasoning" && !has(item, "encrypted_content"): // the provider looks it up
		if err := t.checkNotReserved("the id of a reasoning item", id); err != nil {
			return err
		}
	case has(item, "encrypted_content") && kind == "compaction":
		if err := t.continueCompacted(item); err != nil {
			return err
		}
	case slices.Contains(toolItems, kind):
		t.toolsInHistory, known = true, []string{"tools"}
	case kind == "item_reference", slices.Contains(plainItems, kind), slices.Contains(history.ClientItems, kind):
	case slices.Contains(pastCalls, strings.TrimSuffix(kind, "_output")):
	case t.isUncheckedItem(kind):
		return nil
	default:
		return errCannotJudge("item", kind)
	}
	return cmp.Or(t.checkMembers(item, known...), t.checkContent(item), t.checkParts(item.Get("output")))
}

func (f responses) historyTools(request object, filter toolFilter) object {
	return edit(request, "input", func(item object) object {
		switch item.Text("type") {
		case "additional_tools":
			item = item.With("tools", f.tools(item.Get("tools"), filter.declare))
			if string(item.Get("tools")) == "[]" {
				return nil
			}
		case "tool_search_output":
			return item.With("tools", f.tools(item.Get("tools"), filter.declare))
		case "configuration_update":
			return f.filterUpdate(item, filter)
		case "mcp_list_tools", "mcp_approval_request", "mcp_approval_response":
			if !filter.keeps("mcp", "") {
				return nil
			}
		}
		return item
	})
}

// filterUpdate filters a configuration_update, and gives nil if nothing is left of it.
func (f responses) filterUpdate(item object, filter toolFilter) object {
	given := item.Get("tools")
	if strictjson.IsAbsent(given) {
		return item
	}
	keepsReference := func(reference object) bool {
		if kind := reference.Text("type"); kind != "function" {
			return filter.keeps(kind, reference.Text("name"))
		}
		return filter.keeps("", history.FullName(reference.Text("namespace"), reference.Text("name")))
	}
	filterEntry := func(entry object) object {
		if reference := open(entry.Get("reference")); reference != nil {
			if !keepsReference(reference) {
				return nil
			}
			return with(nil, "reference", reference)
		}
		if !has(entry, "definition") {
			return open(visitTool(f, entry.JSON(), filter.declare))
		}
		if definition := visitTool(f, entry.Get("definition"), filter.declare); definition != nil {
			return object{}.With("definition", definition)
		}
		return nil
	}
	if given[0] == '[' {
		return edit(item, "tools", filterEntry)
	}
	var update object
	for _, m := range open(given) {
		switch m.Name {
		case "add", "replace":
			m.Value = editEach(items(m.Value), filterEntry)
		case "remove":
			m.Value = strictjson.Join(slices.DeleteFunc(items(m.Value), func(r raw) bool {
				return !keepsReference(open(r))
			}))
		default:
			continue
		}
		if string(m.Value) != "[]" || m.Name == "replace" && has(open(given), "replace") { // which clears all tools
			update = append(update, m)
		}
	}
	if update != nil {
		return with(item, "tools", update)
	}
	if len(item.Without("tools").Without("type").Without("id")) == 0 {
		return nil
	}
	return item.Without("tools")
}
