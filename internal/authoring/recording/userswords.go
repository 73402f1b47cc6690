package recording

import (
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file finds the text that agents put into a user's message. A value in it must not be trusted as the user's.

const (
	claudeCodeTags = `local-command-[a-z]+|bash-(?:stdout|stderr|exit-code)|ide_[a-z_]+|[a-z-]+-hook|system-note|` +
		`(?:teammate|agent|cross-session)-message|channel|webhook-payload|mcp-resource|new-diagnostics`
	codexTags = `environment_context|user_instructions|user_shell_command|user_action|skill|hook_prompt|turn_aborted|` +
		`codex_[a-z_]+|recommended_plugins`
)

var (
	// wrapperTag matches the start of a reminder, a command's output, a notice, or a tool's result that is given as text.
	wrapperTag = lazy.Regexp(`<(` + claudeCodeTags + `|` + codexTags + `|` +
		`system[-_]reminder|[a-z_]+[-_]notification|tool[-_](?:response|result)|function_results)[\s>]`)
	// addedStart matches the first words of a text that is all the agent's: a summary, instructions or a hook's output.
	addedStart = lazy.Regexp(`^\s*(This session is being continued from|Another language model started to solve|` +
		`# AGENTS\.md instructions|\[Request interrupted by user|Base directory for this skill|[A-Za-z]+ hook feedback:)`)
)

func attachment(text string) step {
	return step{Piece: history.Piece{Kind: history.Attachment, Text: text}}
}

// splitUsersWords returns a user's message with only their own words, and the rest of its text as attachments.
func splitUsersWords(message object) (own object, attachments []step) {
	split := func(o object, name string) object {
		text, isText := strictjson.String(o.Get(name))
		words, added := splitText(text)
		if !isText || added == "" {
			return o
		}
		attachments = append(attachments, attachment(added))
		return with(o, name, words)
	}
	for _, name := range []string{"content", "parts"} {
		message = split(message, name)
		var parts []raw
		for _, part := range items(message.Get(name)) {
			if part[0] == '"' {
				part = split(object{}.With("text", part), "text").Get("text")
			} else if kind := open(part).Text("type"); part[0] == '{' && (kind == "" || isTextType(kind)) {
				part = split(split(open(part), "text"), "content").JSON()
			}
			parts = append(parts, part)
		}
		if parts != nil {
			message = message.With(name, strictjson.Join(parts))
		}
	}
	return message, attachments
}

// splitText parts the user's words from what was added. What is wrapped may hold a closing tag of its own, so it ends
// only at the last one.
func splitText(text string) (words, added string) {
	if addedStart().MatchString(text) {
		return "", text
	}
	var own, others strings.Builder
	for {
		tag := wrapperTag().FindStringSubmatchIndex(text)
		if tag == nil {
			return strings.TrimSpace(own.String() + text), others.String()
		}
		closing, end := "</"+text[tag[2]:tag[3]]+">", len(text)
		if i := strings.LastIndex(text, closing); i > tag[0] {
			end = i + len(closing)
		}
		own.WriteString(text[:tag[0]] + "\n")
		others.WriteString(text[tag[0]:end] + "\n")
		text = text[end:]
	}
}
