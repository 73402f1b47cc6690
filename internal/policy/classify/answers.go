package classify

import (
	"strings"

	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// answerTools gives, for the glob of each name under which a framework takes structured output, what that framework
// writes in the tool's description. It is "" where that is not fixed.
var answerTools = map[string]string{
	"final_result":       "The final response which ends this conversation",          // Pydantic AI
	"final_result_*":     "The final response which ends this conversation",          // the same, for a union
	"json":               "Respond with a JSON object.",                              // the Vercel AI SDK
	"set_model_response": "Set your final response using the required output schema", // ADK
	"StructuredOutput":   "",                                                         // Claude Code
	"extract":            "",                                                         // LangChain.js
}

// IsAnswerName reports whether some framework takes structured output under a name. A tool that runs may have it too.
func IsAnswerName(name string) bool {
	for pattern := range answerTools {
		if glob.Match(pattern, name) {
			return true
		}
	}
	return false
}

// IsAnswer reports whether a definition is a framework's own for structured output, by its name and its description.
func IsAnswer(d *tooldef.Definition) bool {
	description, _ := d.Parts["description"].(string)
	for pattern, words := range answerTools {
		if !d.IsMCP && words != "" && glob.Match(pattern, d.Name) && strings.Contains(description, words) {
			return true
		}
	}
	return false
}
