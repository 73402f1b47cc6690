package history

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Chat is the Walker of OpenAI's Chat Completions.
func Chat(request object, visit func(*Piece)) object {
	return edit(request, "messages", func(message object) object {
		switch message.Text("role") {
		case "user":
			return visitPrompt(message, "content", visit)
		case "tool", "function":
			return visitValue(message, "content",
				Piece{Kind: Result, ID: message.Text("tool_call_id"), Outcome: outcomeOf(message)}, visit)
		case "assistant":
			visit(&Piece{Kind: Turn, Message: message})
			return edit(message, "tool_calls", func(call object) object {
				if function := open(call.Get("function")); function != nil {
					return with(call, "function", visitQuotedCall(call.Text("id"), function, visit))
				}
				return call
			})
		}
		return message
	})
}

// Responses is the Walker of OpenAI's Responses.
func Responses(request object, visit func(*Piece)) object {
	if _, isText := strictjson.String(request.Get("input")); isText {
		return visitPrompt(request, "input", visit)
	}
	return edit(request, "input", func(item object) object {
		switch kind := item.Text("type"); {
		case kind == "function_call":
			return visitQuotedCall(item.Text("call_id"), item, visit)
		case IsPatchCall(item):
			visit(&Piece{Kind: Call, ID: item.Text("call_id"), Tool: PatchTool, Value: PatchArguments(item)})
		case kind == "computer_call_output", kind == "tool_search_output": // a screenshot, and a list of tools
		case kind == "current_time_reminder", kind == "reasoning_deadline": // these may stand among a turn's results
		case strings.HasSuffix(kind, "_output"):
			return visitOutput(item, visit)
		case item.Text("role") == "user":
			return visitPrompt(item, "content", visit)
		case IsFromModel(item):
			visit(&Piece{Kind: Turn, Message: item})
		}
		return item
	})
}

// PatchTool is the one `custom` tool whose calls are read as a function's.
const PatchTool = "apply_patch"

// IsPatchCall reports whether an item of Responses is a call of PatchTool.
func IsPatchCall(item object) bool {
	return item.Text("type") == "custom_tool_call" && FullName(item.Text("namespace"), item.Text("name")) == PatchTool
}

// PatchArguments returns the text of such a call, as a function's arguments.
func PatchArguments(item object) raw { return with(nil, "input", item.Text("input")).JSON() }

// ClientItems are the types of item in Responses that hold the client's own settings, and no turn of the model.
var ClientItems = []string{"additional_tools", "configuration_update", "compaction_trigger"}

// IsFromModel reports whether an item of Responses belongs to a turn of the model.
func IsFromModel(item object) bool {
	kind := item.Text("type")
	if slices.Contains(ClientItems, kind) {
		return false
	}
	return item.Text("role") == "assistant" ||
		!has(item, "role") && !strings.HasSuffix(kind, "_output") && !strings.HasSuffix(kind, "_response")
}

func visitOutput(item object, visit func(*Piece)) object {
	item = visitValue(item, "output", Piece{Kind: Result, ID: item.Text("call_id"), Outcome: outcomeOf(item)}, visit)
	if text, isWithheld := strictjson.String(item.Get("output")); isWithheld &&
		item.Text("type") == "shell_call_output" {
		return with(item, "output",
			[]fields{{"stdout": "", "stderr": text, "outcome": fields{"type": "exit", "exit_code": 1}}})
	}
	return item
}

// defaultNamespace is where OpenAI puts the functions that are declared in none.
const defaultNamespace = "functions"

// FullName returns a function's name after that of its namespace, since one outside it may have the same name.
func FullName(namespace, name string) string {
	if namespace == "" || namespace == defaultNamespace {
		return name
	}
	return namespace + "." + name
}

// visitQuotedCall visits a call in OpenAI's formats, whose arguments are JSON in a string.
func visitQuotedCall(id string, call object, visit func(*Piece)) object {
	arguments := call.Text("arguments")
	p := Piece{Kind: Call, ID: id, Tool: FullName(call.Text("namespace"), call.Text("name")), Value: raw(arguments)}
	visit(&p)
	if string(p.Value) == arguments {
		return call
	}
	return with(call, "arguments", string(p.Value))
}
