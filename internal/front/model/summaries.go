package model

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// A client may replace a history with a summary, which it sends as the user's message. A model wrote that from all it
// had read, so it must not vouch for a value. This file recognises one, and finds the session that wrote it.

const (
	// An answer's last lines get keys, and so many of a summary's are looked up.
	notedLines, maxSummaryLines = 3, 256
)

const endOfHeading = `[*\])]*(?:[:>]|\r?$)`

// summaryStart matches how a line begins with which clients introduce a summary.
var summaryStart = lazy.Regexp(`(?im)^[ #*\[<(]*(?:` + strings.Join([]string{
	`This session is being continued from a previous conversation.*`, // Claude Code
	`Another language model started to solve this problem.*`,         // Codex
	`state_snapshot>`, // Gemini CLI
	`(?:(?:here|this) is )?(?:an? |the )?summary of (?:the |our )?(?:\w+ )?conversation` +
		`(?: to date| so far| earlier)?` + endOfHeading,
	`(?:previous |earlier )?conversation[ _-]summary` + endOfHeading,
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
		if bare := withoutSpace(line); len(bare) >= minTextBytes {
			keys = append(keys, shortDigest("line", bare))
		}
	}
	return keys
}

// openingKeys returns the key of a text's first line that is not short, if it has one.
func openingKeys(text string) []string {
	for line := range strings.Lines(text) {
		if bare := withoutSpace(line); len(bare) >= minTextBytes {
			return []string{shortDigest("opening", bare)}
		}
	}
	return nil
}

// ownLines notes the lines by which an answer is known when it comes back as a summary. An answer to a first request
// may sum up another conversation, all of which is the user's words in this one, so its lines lead to no session.
func (t *turn) ownLines(answer string) (revisions []gate.Note) {
	session := t.session
	if t.conversation.isNew {
		session = ""
	}
	for _, key := range slices.Concat(openingKeys(answer), lineKeys(answer, notedLines)) {
		revisions = append(revisions, ownKey(key, session))
	}
	return revisions
}

// quoteIn returns the part of a message that repeats an answer of another of the caller's sessions, or "". It runs from
// the answer's first line to its last, or from the message's start if the client has changed that first line.
func (t *turn) quoteIn(prompt string) (string, error) {
	lines := strings.Split(prompt, "\n")
	var keys []string // two for each line: as an answer's first, and as one of its last
	var places []int  // of those lines, the latest first
	for i := len(lines) - 1; i >= 0 && len(places) < maxSummaryLines; i-- {
		if opening := openingKeys(lines[i]); opening != nil {
			keys, places = append(keys, opening[0], lineKeys(lines[i], 1)[0]), append(places, i)
		}
	}
	found, err := t.ownersOf(keys)
	if err != nil {
		return "", err
	}
	from, to := 0, 0
	for n, i := range places {
		if to == 0 && found[2*n+1] != nil && *found[2*n+1] != t.session {
			to = i + 1
		}
		if to > 0 && found[2*n] != nil {
			from = i
		}
	}
	return strings.Join(lines[from:to], "\n"), nil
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

// noteSummary takes a summary in a new prompt for the model's words. One with no introduction is known as a quote.
func (t *turn) noteSummary(prompt history.Piece) error {
	if !t.gate.Policy.TracesValues() {
		return nil
	}
	summary := summaryIn(prompt.Text)
	if summary == "" {
		quote, err := t.quoteIn(prompt.Text)
		if err != nil || quote == "" {
			return err
		}
		return t.noteOthersText(quote)
	}
	author, err := t.authorOf(summary)
	if err != nil {
		return err
	}
	if author != t.session {
		return t.noteOthersText(summary)
	}
	// It may only quote this session, so all of its block is noted. The user's own words may follow in another.
	var blocks []string
	for _, text := range prompt.Texts {
		blocks = append(blocks, summaryIn(text))
	}
	return t.gate.NoteModelText(t.r.Context(), t.event(event.Reply, ""), strings.Join(blocks, "\n"))
}

// noteOthersText notes a text that a model wrote outside this session, and that the session has therefore read.
func (t *turn) noteOthersText(text string) error {
	read := t.event(event.Result, "")
	read.Text = text
	if err := t.gate.NoteRead(t.r.Context(), read); err != nil {
		return err
	}
	return t.gate.NoteModelText(t.r.Context(), t.event(event.Reply, ""), text)
}
