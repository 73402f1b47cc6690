package model

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var (
	// A history may have blocks of these types, beside the plain and hosted ones.
	inputBlocks = []string{"text", "image", "document", "search_result", "tool_use", "tool_result", "connector_text"}
	// These declare tools, or refer to them.
	toolBlocks = []string{"tool_addition", "tool_removal", "mcp_tool_listing"}
)

func (f anthropic) admit(t *turn, request object) (object, error) {
	if err := t.checkFields(request, "messages", "tools", "mcp_servers", "container"); err != nil {
		return nil, err
	}
	var last object
	for _, message := range items(request.Get("messages")) {
		last = open(message)
		if err := f.checkMessage(t, last); err != nil {
			return nil, err
		}
	}
	if text := lastText(last.Get("content")); last.Text("role") == "assistant" && text != "" && t.screens {
		t.resumed = &pausedReply{Position: screen.Position{Context: []byte(text)}} // the answer goes on from there
	}
	if err := f.continueStored(t, request); err != nil {
		return nil, err
	}
	return t.withoutHosted(request, "mcp_servers", "mcp_toolset"), nil
}

// lastText returns the text that some content ends in, or "".
func lastText(content raw) string {
	blocks := items(content)
	if len(blocks) == 0 {
		return textOf(content)
	}
	return open(blocks[len(blocks)-1]).Text("text")
}

func (anthropic) checkMessage(t *turn, message object) error {
	for _, item := range items(message.Get("content")) {
		block := open(item)
		kind := block.Text("type")
		switch {
		case slices.Contains(toolBlocks, kind):
			t.toolsInHistory = true
			block = block.Without("tool").Without("tools")
		case kind == "tool_result":
			t.toolsInHistory = t.toolsInHistory || bytes.Contains(item, []byte("tool_reference"))
			if err := t.checkParts(block.Get("content"), "tool_reference"); err != nil {
				return err
			}
		case kind == "tool_search_tool_result":
			t.toolsInHistory = true
		case kind == "compaction":
			t.toolsInHistory = t.toolsInHistory || has(block, "tool_changes")
			block = block.Without("tool_changes")
		case slices.Contains(inputBlocks, kind), slices.Contains(plainBlocks, kind), glob.MatchAny(hostedBlocks, kind):
		case t.isUnchecked(kind):
			continue
		default:
			return cmp.Or(t.checkMembers(block), errCannotJudge("block", kind))
		}
		if err := t.checkMembers(block); err != nil {
			return err
		}
	}
	return t.checkMembers(message)
}

// continueStored checks that what the request continues is the caller's own, and takes up its session.
func (anthropic) continueStored(t *turn, request object) error {
	if token := open(request.Get("resumption")).Text("token"); token != "" {
		if _, err := t.continueThread("resumption.token", "resumption "+token); err != nil {
			return err
		}
	}
	if !has(request, "thread") {
		return nil
	}
	t.isThread = true
	switch given := open(request.Get("thread")); {
	case given.Text("type") == "create" && !has(given, "previous_message_id"):
		return nil
	case given.Text("type") == "continue":
		t.continues = given.Text("previous_message_id")
		_, err := t.continueThread("thread.previous_message_id", "message "+t.continues)
		return err
	}
	return web.Fail(http.StatusBadRequest,
		"only a `thread` that is created, or continued from a previous_message_id, is guarded")
}

// withContainer removes a request's container unless a hosted tool could use it. It fails if the container is not the
// caller's.
func withContainer(t *turn, request object) (object, error) {
	if !has(request, "container") {
		return request, nil
	}
	if id := cmp.Or(request.Text("container"), open(request.Get("container")).Text("id")); id != "" {
		if err := t.checkGranted("the container", id); err != nil {
			return nil, err
		}
	}
	if t.listing.offeredKinds == nil {
		return request.Without("container"), nil
	}
	return request, nil
}

func (f anthropic) historyTools(request object, filter toolFilter) object {
	var filterBlock func(object) object
	filterBlock = func(block object) object {
		switch block.Text("type") {
		case "tool_addition", "tool_removal":
			return f.filterChange(block, filter)
		case "compaction":
			return edit(block, "tool_changes", func(change object) object { return f.filterChange(change, filter) })
		case "tool_result":
			return edit(block, "content", filterBlock)
		case "tool_search_tool_result":
			if found := open(block.Get("content")); has(found, "tool_references") {
				return with(block, "content", edit(found, "tool_references", filterBlock))
			}
		case "tool_reference":
			if !filter.keeps("", block.Text("tool_name")) {
				return nil
			}
		case "mcp_tool_listing":
			if !filter.keeps("mcp_toolset", "") {
				return nil
			}
		}
		return block
	}
	return edit(request, "messages", func(message object) object {
		hadBlocks := len(items(message.Get("content"))) > 0
		if hadBlocks {
			message = message.With("content", editCached(items(message.Get("content")), filterBlock))
		}
		if hadBlocks && string(message.Get("content")) == "[]" && !has(message, "output_config") {
			return nil
		}
		return message
	})
}

// filterChange filters a tool_addition or a tool_removal, and gives nil if its tool is hidden.
func (f anthropic) filterChange(change object, filter toolFilter) object {
	tool, isKept := open(change.Get("tool")), false
	switch tool.Text("type") {
	case "tool_definition":
		definition := visitTool(f, tool.Get("definition"), filter.declare)
		tool, isKept = tool.With("definition", definition), definition != nil
	case "tool_reference":
		isKept = filter.keeps("", tool.Text("name"))
	case "mcp_tool_reference", "mcp_toolset_reference":
		isKept = filter.keeps("mcp_toolset", "")
	}
	if !isKept {
		return nil
	}
	return with(change, "tool", tool)
}

// addUnsentResults puts the results of a thread's refused calls at the start of a request, where the provider expects
// them.
func addUnsentResults(t *turn, request object) object {
	unsentResults, messages := t.unsentResults, items(request.Get("messages"))
	t.unsentResults = nil
	if unsentResults == nil {
		return request
	}
	first := with(nil, "role", "user")
	if len(messages) > 0 && open(messages[0]).Text("role") == "user" {
		first, messages = open(messages[0]), messages[1:]
	}
	blocks := items(first.Get("content"))
	if text := first.Text("content"); text != "" {
		blocks = []raw{encode(fields{"type": "text", "text": text})}
	}
	first = first.With("content", strictjson.Join(slices.Concat(unsentResults, blocks)))
	return request.With("messages", strictjson.Join(slices.Concat([]raw{first.JSON()}, messages)))
}

// noteStored notes what an answer or its last delta lets the caller continue.
func (s *anthropicStream) noteStored(ending object) {
	s.grant(open(ending.Get("container")).Text("id"))
	if token := open(open(ending.Get("stop_details")).Get("resumption")).Text("token"); token != "" {
		s.note("resumption "+token, thread{Session: s.session})
	}
}
