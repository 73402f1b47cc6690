package recording

import (
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file takes the text that agents put into a user's message out of it.

// summaryStart matches the first words of the summary with which an agent replaces a history.
var summaryStart = lazy.Regexp(`^\s*(This session is being continued from|Another language model started to solve)`)

func attachment(text string) step {
	return step{Piece: history.Piece{Kind: history.Attachment, Text: text}}
}

// splitUsersWords returns a user's message with only their own words, and the rest of its text as attachments.
func splitUsersWords(message object) (own object, attachments []step) {
	isAfterAttached := false // then the later parts are an attachment's content
	split := func(o object, name string) object {
		text, isText := strictjson.String(o.Get(name))
		words, added := splitText(text)
		if isAfterAttached {
			words, added = "", text
		}
		_, attached := history.CutAttached(text)
		isAfterAttached = isAfterAttached || attached != ""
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

// splitText parts the user's words from what was added.
func splitText(text string) (words, added string) {
	if summaryStart().MatchString(text) {
		return "", text
	}
	return history.SplitWrapped(text)
}
