package history

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// This file finds the text that agents put into a user's message. A value in it must not be trusted as the user's.

const (
	claudeCodeTags = `local-command-[a-z]+|bash-(?:stdout|stderr|exit-code)|ide_[a-z_]+|[a-z-]+-hook|system-note|` +
		`(?:teammate|agent|cross-session)-message|channel|webhook-payload|mcp-resource|new-diagnostics`
	codexTags = `environment_context|user_instructions|user_shell_command|user_action|skill|hook_prompt|turn_aborted|` +
		`codex_[a-z_]+|recommended_plugins`
	wrapperTags = claudeCodeTags + `|` + codexTags + `|session_context|` +
		`system[-_]reminder|[a-z_]+[-_]notification|tool[-_](?:response|result)|function_results`
)

var (
	// These match the start and the end of a reminder, a command's output, a notice, or a result that is given as text.
	openingTag = lazy.Regexp(`<(` + wrapperTags + `)[\s>]`)
	closingTag = lazy.Regexp(`</(` + wrapperTags + `)>`)
	// addedStart matches the first words of a text that is all the agent's: instructions or a hook's output.
	addedStart = lazy.Regexp(`^\s*(# AGENTS\.md instructions|\[Request interrupted by user|` +
		`Base directory for this skill|[A-Za-z]+ hook feedback:)`)
	// attachedStart matches where Gemini CLI and OpenCode start to append files, resources or a hook's context.
	attachedStart = lazy.Regexp(`\n?(--- Content from referenced \w+ ---|--- Start of content for directory: |` +
		`<hook_context>)|\nContent from @|^Called the Read tool with the following input:`)
)

// CutAttached parts a text at the first marker of an attachment that has no end of its own. What follows can forge any
// marker, so none of it is the user's. A marker inside a wrapper may be forged too, so then it cuts at the wrapper.
func CutAttached(text string) (before, attached string) {
	at := attachedStart().FindStringIndex(text)
	if at == nil {
		return text, ""
	}
	cut, lastEnd := at[0], lastClosingTags(text)
	for _, tag := range slices.Backward(openingTag().FindAllStringSubmatchIndex(text[:cut], -1)) {
		if lastEnd[text[tag[2]:tag[3]]] > cut {
			cut = tag[0]
		}
	}
	return text[:cut], text[cut:]
}

// lastClosingTags returns where each wrapper's last closing tag ends, by the wrapper's name.
func lastClosingTags(text string) map[string]int {
	lastEnd := map[string]int{}
	for _, tag := range closingTag().FindAllStringSubmatchIndex(text, -1) {
		lastEnd[text[tag[2]:tag[3]]] = tag[1]
	}
	return lastEnd
}

// SplitWrapped parts the user's own words from what an agent added, in the texts of one message.
func SplitWrapped(texts ...string) (words, added string) {
	var own, others strings.Builder
	for i, text := range texts {
		text, attached := CutAttached(text)
		isOpen := splitTags(text, &own, &others)
		if isOpen || attached != "" { // it may go on in the later texts
			others.WriteString(attached + "\n" + strings.Join(texts[i+1:], "\n"))
			break
		}
	}
	return strings.TrimSpace(own.String()), others.String()
}

// splitTags writes each stretch of a text to own or to others, and reports whether a wrapper is left open.
// What is wrapped may hold the closing tag of any wrapper, so each one lasts until its last closing tag.
func splitTags(text string, own, others *strings.Builder) (isOpen bool) {
	lastEnd := lastClosingTags(text)
	done := 0 // how much of the text has been written
	for _, tag := range openingTag().FindAllStringSubmatchIndex(text, -1) {
		start, end := tag[0], lastEnd[text[tag[2]:tag[3]]]
		if start >= done {
			if addedStart().MatchString(text[done:start]) {
				break
			}
			own.WriteString(text[done:start] + "\n")
			others.WriteString("\n")
			done = start
			if end <= start {
				others.WriteString(text[start:])
				return true
			}
		}
		if end > done {
			others.WriteString(text[done:end])
			done = end
		}
	}
	if addedStart().MatchString(text[done:]) {
		others.WriteString("\n" + text[done:])
	} else {
		own.WriteString(text[done:] + "\n")
	}
	return false
}
