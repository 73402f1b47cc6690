package history

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Gemini is the Walker of Gemini's generateContent.
func Gemini(request object, visit func(*Piece)) object {
	return edit(request, "contents", func(content object) object {
		byModel := strings.EqualFold(content.Text("role"), "model")
		if byModel {
			visit(&Piece{Kind: Turn, Message: content})
		}
		content = edit(content, "parts", func(part object) object {
			part = Camel(part)
			if call := open(part.Get("functionCall")); call != nil {
				part = with(part, "functionCall",
					visitValue(call, "args", Piece{Kind: Call, Tool: call.Text("name"), Link: call.Text("id")}, visit))
			}
			if result := open(part.Get("functionResponse")); result != nil {
				p := Piece{
					Kind: Result, Tool: result.Text("name"), Link: result.Text("id"), Outcome: outcomeOfGemini(result),
				}
				result = visitValue(result, "response", p, visit)
				if text, isWithheld := strictjson.String(result.Get("response")); isWithheld {
					result = with(result, "response", fields{"error": text})
				}
				part = with(part, "functionResponse", edit(result, "parts", func(attached object) object {
					return visitValue(attached, "text", Piece{Kind: Attachment}, visit)
				}))
			}
			return part
		})
		if byModel {
			return content
		}
		return visitPrompt(content, "parts", visit)
	})
}

// Camel returns an object with the keys that the gate reads in camel case. The API takes snake case too.
func Camel(o object) (respelt object) {
	respelt = object{}
	for _, m := range o {
		words := strings.Split(m.Name, "_")
		for i := 1; i < len(words) && words[0] != ""; i++ {
			words[i] = strings.ToUpper(words[i][:min(len(words[i]), 1)]) + words[i][min(len(words[i]), 1):]
		}
		if name := strings.Join(words, ""); slices.Contains(respeltKeys, name) {
			m.Name = name
		}
		if !strictjson.IsAbsent(m.Value) || !slices.Contains(respeltKeys, m.Name) {
			respelt = respelt.With(m.Name, m.Value)
		}
	}
	return respelt
}

var respeltKeys = []string{
	"executableCode", "codeExecutionResult", "toolCall", "toolResponse", "functionCall", "functionResponse",
	"functionDeclarations", "parametersJsonSchema", "thoughtSignature", "googleSearch", "codeExecution", "urlContext",
	"functionCallingConfig", "allowedFunctionNames", "willContinue", "inlineData", "mimeType", "continuationToken",
	"audioTranscription",
}
