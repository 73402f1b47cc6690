package model

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// A client may replace a history with a summary, which it sends as the user's message. A model wrote that from all it
// had read, so it must not vouch for a value. This file recognises one, and finds the session that wrote it.

const (
	// An answer's last lines get keys, and so many of a summary's are looked up.
	notedLines, maxSummaryLines = 3, 256
)

// summaryStart matches how a line begins with which clients introduce a summary.
var summaryStart = lazy.Regexp(`(?im)^[ #*\[<(]*(?:` + strings.Join([]string{
	`This session is being continued from a previous conversation.*`, // Claude Code
	`Another language model started to solve this problem.*`,         // Codex
	`state_snapshot>`, // Gemini CLI
	`(?:here is )?(?:an? |the )?summary of (?:the |our )?(?:\w+ )?conversation(?: to date| so far| earlier)?[*\])]*:`,
	`(?:previous |earlier )?conversation[ _-]summary[*\])]*[:>]`,
}, "|") + `)`)

// summaryIn returns what follows the introduction of a summary in a message, or "".
func summaryIn(text string) string {
	lower := strings.ToLower(text)
	if !strings.Contains(lower, "summary") && !strings.Contains(lower, "state_snapshot") { // which is much faster
		return ""
	}
	match := summaryStart().FindStringIndex(text)
	if match == nil {
		return ""
	}
	return text[match[1]:]
}

// lineKeys returns the keys of the last lines of a text that are not short.
func lineKeys(text string, most int) (keys []string) {
	for _, line := range slices.Backward(strings.Split(text, "\n")) {
		if len(keys) == most {
			break
		}
		if line = withoutSpace(line); len(line) >= minTextBytes {
			keys = append(keys, shortDigest("line", line))
		}
	}
	return keys
}

// authorOf returns the session in which the gate gave the caller a summary, or "".
func (t *turn) authorOf(summary string) (string, error) {
	owners, err := t.ownersOf(lineKeys(summary, maxSummaryLines))
	return owners.first(), err
}

// summarisedSession returns the session in which the gate gave the caller a history's latest summary, or "".
func (t *turn) summarisedSession(pieces []piece) (string, error) {
	for _, p := range slices.Backward(pieces) {
		if summary := summaryIn(p.Text); p.Kind == history.Prompt && summary != "" {
			return t.authorOf(summary)
		}
	}
	return "", nil
}

// noteSummary takes a summary in a new prompt for the model's words, and for text that the session has read. One that
// was written in this session is known already, and the user's own words may follow it.
func (t *turn) noteSummary(prompt string) error {
	if !t.gate.Policy.TracesValues() {
		return nil
	}
	summary := summaryIn(prompt)
	if summary == "" {
		return nil
	}
	author, err := t.authorOf(summary)
	if err != nil || author == t.session {
		return err
	}
	read := t.event(event.Result, "")
	read.Text = summary
	if err := t.gate.NoteRead(t.r.Context(), read); err != nil {
		return err
	}
	return t.gate.NoteModelText(t.r.Context(), t.event(event.Reply, ""), summary)
}
