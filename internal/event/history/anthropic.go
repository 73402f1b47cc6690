package history

import (
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Anthropic is the Walker of Anthropic's Messages.
func Anthropic(request object, visit func(*Piece)) object {
	return edit(request, "messages", func(message object) object {
		if message.Text("role") == "assistant" {
			visit(&Piece{Kind: Turn, Message: message})
		}
		message = edit(message, "content", func(block object) object {
			switch block.Text("type") {
			case "tool_use":
				return visitValue(block, "input", Piece{Kind: Call, ID: block.Text("id"), Tool: QualifiedName(block)},
					visit)
			case "tool_result":
				return visitValue(block, "content",
					Piece{Kind: Result, ID: block.Text("tool_use_id"), Outcome: outcomeOf(block)}, visit)
			}
			return block
		})
		if message.Text("role") == "user" {
			return edit(visitPrompt(message, "content", visit), "content", func(block object) object {
				return visitDocument(block, visit)
			})
		}
		return message
	})
}

// QualifiedName returns a call's tool name, after that of its toolset if it has one. A function may have the same name.
func QualifiedName(call object) string {
	if toolset := call.Text("toolset_name"); toolset != "" {
		return toolset + "." + call.Text("name")
	}
	return call.Text("name")
}

func visitDocument(block object, visit func(*Piece)) object {
	if kind := block.Text("type"); kind != "document" && kind != "search_result" {
		return block
	}
	p := Piece{Kind: Attachment, Value: strictjson.Join([]raw{block.JSON()})}
	visit(&p)
	if blocks := items(p.Value); len(blocks) > 0 {
		return open(blocks[0])
	}
	return TextBlock(p.Value) // why it is withheld
}

// TextBlock returns a block of text.
func TextBlock(text any) object { return open(encode(fields{"type": "text", "text": text})) }
