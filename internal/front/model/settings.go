package model

import (
	"slices"

	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Providers add fields to a request faster than the gate can learn them, and most are settings such as top_k. So an
// unknown field passes only if it is made of plain settings: no list of objects, no object that names something or
// switches it on, and no word for a tool. The Python adapters have the same rules, in _requests.py.

var (
	// dataFields are globs of the fields that hold the client's own data, a schema or a choice. They are not searched.
	dataFields = []string{
		"*metadata*", "*Metadata", "labels", "*schema", "*Schema", "properties", "$defs", "guided_*", "logit_bias",
		"tool_choice", "safeguards",
	}
	// knownSettings are globs of the fields that bring no tool, although their words or their shape would suggest one.
	knownSettings = []string{
		"parallel_tool_calls", "max_tool_calls", "function_call", "tool_stream", "toolConfig", "tool_config",
		"system", "systemInstruction", "system_instruction", "prediction", "documents", "audio", "include",
		"text", "response_format", "output_config", "outputConfig", "output_format", "structured_outputs", "grammar",
		"generationConfig", "generation_config", "safetySettings", "safety_settings", "moderation", "use_beam_search",
		"thinking", "reasoning", "context_management", "compaction", "cache_control*", "cacheControl", "stop",
		"stop_sequences", "thread", "resumption", "server_timeout_minutes", "billing_policy", "models", "provider",
		"lora", "retry", "tags", "user_agent", "betas", "anthropic_beta",
	}

	// hostedWords are in the names of the fields with which providers switch on tools of their own.
	hostedWords = lazy.Regexp(`(?i)tool|function|mcp|plugin|agent|skill|connector|extension|capabilit|server|` +
		`search|brows|web$|fetch|retriev|grounding|data_?source|interpreter|execution|sandbox|container|` +
		`shell|computer|` +
		`compound|cached`)
	identifier = lazy.Regexp(`^[\w.-]{1,64}$`)

	// An object with one of identityKeys names something, and one with one of switchKeys turns it on.
	identityKeys = []string{"type", "name", "id", "url", "uri", "endpoint", "command"}
	switchKeys   = []string{"enabled", "enable"}

	// The formats have declarations under toolKeys, and a function's schema under schemaKeys.
	toolKeys   = []string{"tool", "tools", "functions", "functionDeclarations", "function_declarations", "mcp_servers"}
	schemaKeys = []string{"parameters", "input_schema", "inputSchema", "parametersJsonSchema"}
)

// checkFields refuses a request with a field that might bring a tool. The format deals with the handled ones itself.
func (t *turn) checkFields(request object, handled ...string) error {
	for _, m := range request {
		if !slices.Contains(handled, m.Name) && !t.isUnchecked(m.Name) && mayBringTool(m.Name, parsed(m.Value)) {
			return errCannotJudge("field", m.Name)
		}
	}
	return nil
}

func parsed(checked raw) any {
	value, _ := strictjson.Checked.Parse(checked)
	return value
}

// mayBringTool reports whether a field is anything but plain settings.
func mayBringTool(name string, value any) bool {
	if glob.MatchAny(dataFields, name) || glob.MatchAny(knownSettings, name) {
		return declaresTool(name, value)
	}
	switch v := value.(type) {
	case nil:
		return false
	case bool:
		return v && (hostedWords().MatchString(name) || slices.Contains(switchKeys, name))
	case string:
		return v != "" && hostedWords().MatchString(name)
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return mayListTool(name, item) })
	case map[string]any:
		for key, inner := range v {
			if inner != nil && slices.Contains(identityKeys, key) || mayBringTool(key, inner) {
				return true
			}
		}
	}
	return hostedWords().MatchString(name)
}

// mayListTool reports whether an item of a field's list is anything but plain settings.
func mayListTool(name string, item any) bool {
	text, _ := item.(string)
	_, isObject := item.(map[string]any)
	if name == "fallbacks" { // each is a model's name, or fields that replace the request's
		return mayBringTool(name, item)
	}
	return isObject || identifier().MatchString(text) && hostedWords().MatchString(text) || mayBringTool(name, item)
}

// declaresTool reports whether a member holds, at any depth, a list of tools or a function's definition.
func declaresTool(name string, value any) bool {
	if glob.MatchAny(dataFields, name) {
		return false
	}
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return declaresTool(name, item) })
	case map[string]any:
		for key, inner := range v {
			if v["name"] != nil && slices.Contains(schemaKeys, key) || declaresTool(key, inner) {
				return true
			}
		}
		return slices.Contains(toolKeys, name)
	}
	return false
}
