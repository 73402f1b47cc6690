package hook

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// geminiCLI is the dialect of Gemini CLI. It is never sent an ask, which would override a deny of its own policy.
type geminiCLI struct{}

var geminiMoments = map[string]moment{"BeforeTool": beforeTool, "AfterTool": afterTool, "BeforeAgent": beforePrompt}

func (geminiCLI) read(o strictjson.Object) message {
	m := readCommon(o, geminiMoments)
	mcp, response := members(o.Get("mcp_context")), members(m.output)
	m.tool = toolName{asSent: m.tool.asSent, server: mcp.Text("server_name"), tool: mcp.Text("tool_name")}
	if joined, isMCP := strings.CutPrefix(m.tool.asSent, "mcp_"); isMCP && mcp == nil {
		m.tool.joined, m.tool.joint = joined, "_"
	}
	// The CLI adds this to every tool's schema, to order its own calls.
	if arguments := members(m.arguments); slices.Contains([]string{"true", "false"},
		string(arguments.Get("wait_for_previous"))) {
		m.arguments = arguments.Without("wait_for_previous").JSON()
	}
	m.output, m.failed = response.Get("llmContent"), !strictjson.IsAbsent(response.Get("error"))
	if m.output != nil {
		m.output = unfenced(m.output)
	}
	if text, _ := strictjson.String(m.output); m.tool.asSent == "run_shell_command" && !m.failed {
		// A command can print these lines itself, so they prove no failure.
		// One that is cancelled or still runs has no "Output: ".
		m.unclear = !strings.HasPrefix(text, "Output: ") || strings.Contains(text, "\nExit Code: ") ||
			strings.Contains(text, "\nSignal: ")
	}
	if text, _ := strictjson.String(m.prompt); m.moment == beforePrompt {
		if words, attached := history.CutAttached(text); attached != "" {
			m.prompt, m.attached = strictjson.Encode(words), strictjson.Encode(attached)
		}
	}
	return m
}

// The CLI puts a fence around text from outside, to warn the model.
const fenceStart, fenceEnd = "<untrusted_context>\n", "\n</untrusted_context>"

var fenceStarts = lazy.Regexp(`^<untrusted_context( source="[\w-]*")?>\n`)

// unfenced returns a text, or a list of parts, as the tool gave it.
func unfenced(content json.RawMessage) json.RawMessage {
	if text, isText := strictjson.String(content); isText {
		start := fenceStarts().FindString(text)
		if inside, isClosed := strings.CutSuffix(text[len(start):], fenceEnd); start != "" && isClosed {
			return strictjson.Encode(inside)
		}
	} else if parts, err := strictjson.Checked.Array(content); err == nil {
		for i, part := range parts {
			if fields := members(part); fields.Text("text") != "" {
				parts[i] = fields.With("text", unfenced(fields.Get("text"))).JSON()
			}
		}
		return strictjson.Join(parts)
	}
	return content
}

// write returns the answer. That is never empty, or the host would read its answer from standard error.
func (geminiCLI) write(_ *message, a answer) object {
	if text := a.instead(); text != "" {
		if note, result, _ := strings.Cut(text, "\n"); a.output != nil { // masking makes it no more trusted
			text = note + "\n" + fenceStart +
				strings.ReplaceAll(result, "</untrusted_context>", "&lt;/untrusted_context&gt;") + fenceEnd
		}
		return object{"decision": "deny", "reason": text}
	} else if a.arguments != nil {
		return object{"hookSpecificOutput": object{"hookEventName": "BeforeTool", "tool_input": a.arguments}}
	}
	return object{}
}

// geminiAPI is the dialect of the Gemini API, which has no prompt of its own to skip. Its events before and after a
// tool look alike, unless the tool failed.
type geminiAPI struct{}

func (geminiAPI) read(o strictjson.Object) message {
	call := members(o.Get("tool_call"))
	m := message{
		moment: beforeTool, session: o.Text("environment_id"), tool: toolName{asSent: call.Text("name")},
		arguments: call.Get("args"),
	}
	m.CannotRewrite = true
	if o.Text("error") != "" {
		m.moment = afterFailure
	}
	return m
}

func (geminiAPI) write(m *message, a answer) object {
	switch {
	case a.refusal != "":
		return object{"decision": "deny", "reason": a.refusal}
	case m.moment == afterFailure:
		return object{}
	}
	return object{"decision": "allow"}
}
