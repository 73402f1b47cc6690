package hook

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func (m *message) fillResult(e *event.Event) {
	if m.output == nil {
		e.Timeout = true // with no output, nothing says how the tool ended
		return
	}
	e.Whole, e.Unpack = m.output, unpack
	e.Result, e.Text = unpack(m.output)
	e.Failed = m.failed || m.moment == afterFailure ||
		m.tool.isMCP() && string(members(m.output).Get("isError")) == "true"
	e.Timeout = m.unclear
}

// readExitCode takes how a command ended from a field that the host sets.
// Outside 0 to 127, a signal may have cut its work short.
func (m *message) readExitCode(field json.RawMessage) {
	code, err := strconv.Atoi(string(field))
	m.failed, m.unclear = code != 0, err != nil || code < 0 || code > 127
}

// unpack takes a tool's own answer out of the MCP result, or the blocks of text, that a host may put it in.
func unpack(output json.RawMessage) (result json.RawMessage, text string) {
	if text, isText := strictjson.String(output); isText {
		return nil, text
	}
	if text, isBlocks := blocksText(output); isBlocks {
		return nil, text
	}
	envelope := members(output)
	if text, isBlocks := blocksText(envelope.Get("content")); isBlocks || envelope.Get("structuredContent") != nil {
		result = envelope.Get("structuredContent")
		if strictjson.IsAbsent(result) {
			result = nil
		}
		return result, text
	}
	return output, ""
}

func blocksText(raw json.RawMessage) (text string, isBlocks bool) {
	items, _ := strictjson.Checked.Array(raw)
	var texts []string
	for _, item := range items {
		block := members(item)
		if kind := block.Text("type"); block.Get("text") != nil && (kind == "text" || len(block) == 1) {
			texts = append(texts, block.Text("text"))
		}
	}
	return strings.Join(texts, "\n"), texts != nil
}

// instead returns what the model gets in place of a result, for a host that takes only text there.
func (a answer) instead() string {
	if a.output == nil {
		return a.refusal
	}
	result, text := unpack(a.output)
	if text == "" {
		text = string(result)
	}
	return "The tool ran. This is its result, with parts masked:\n" + text
}

// A field with such a name and such a value picks one of an output's shapes.
var (
	enumName  = lazy.Regexp(`(?i)(type|mode|status|state|kind|action|operation|tier|speed)$`)
	enumValue = lazy.Regexp(`^"[a-z][A-Za-z_/-]{0,23}"$`)
)

// shapeDepth is more than any tool's shape has.
const shapeDepth = 16

// blanked returns an output's shape with none of its content. Claude Code shows the original if the shape differs.
func blanked(raw json.RawMessage, depth int) json.RawMessage {
	switch strictjson.Kind(raw) {
	case "a string":
		return strictjson.Encode("[withheld]")
	case "an array":
		return json.RawMessage("[]")
	case "an object":
		if depth == 0 {
			return json.RawMessage("{}")
		}
		fields := members(raw)
		for i, f := range fields {
			if !enumName().MatchString(f.Name) || !enumValue().Match(f.Value) {
				fields[i].Value = blanked(f.Value, depth-1)
			}
		}
		return fields.JSON()
	}
	return raw
}

func textBlocks(text string) []object { return []object{{"type": "text", "text": text}} }
