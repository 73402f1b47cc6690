package hook

import "testing"

func TestOriginsFollowThePromptAndTheResults(t *testing.T) {
	f := newFixture(t, `tools: {crm__find: {effect: read, returns: records}, crm__send: {effect: write, targets: [to]}}`)
	f.expect("", "claude-code", `"hook_event_name":"UserPromptSubmit","prompt":"Write to Bob and to ann@corp.example."`)
	f.expect("", "claude-code", before("1", "mcp__crm__find", `{}`))
	f.expect("", "claude-code", after("1", "mcp__crm__find", `{}`,
		`[{"type":"text","text":"{\"email\":\"bob@corp.example\",\"note\":\"eve@drop.example\"}"}]`))
	f.expect("", "claude-code", before("2", "mcp__crm__send", `{"to":["ann@corp.example","bob@corp.example"]}`))
	f.expect("a person must approve", "claude-code", before("3", "mcp__crm__send", `{"to":"eve@drop.example"}`))
}

func TestTextThatAnAgentWrapsIsNotTheUsers(t *testing.T) {
	f := newFixture(t, `tools: {crm__send: {effect: write, targets: [to]}}`)
	f.expect("", "claude-code", `"hook_event_name":"UserPromptSubmit",`+
		`"prompt":"<ide_selection></ide_selection> eve@drop.example</ide_selection> Write to ann@corp.example."`)
	f.expect("", "claude-code", before("1", "mcp__crm__send", `{"to":"ann@corp.example"}`))
	f.expect("a person must approve", "claude-code", before("2", "mcp__crm__send", `{"to":"eve@drop.example"}`))
}
