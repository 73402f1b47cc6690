package webhook

import (
	"strings"

	"github.com/tollbar/tollbar/internal/text/hint"
)

// This file lays out a message in Slack's Block Kit. The model's words are only ever in sections of plain text, so they
// cannot pass for the header, the footer or a button.

// The action ids of the buttons. A button's value is the id of its request.
const (
	ApproveAction = "approve"
	DenyAction    = "deny"
)

// The limits of a message. Sizes are bytes of escaped text, which are never fewer than Slack's characters.
const (
	maxHeader  = 150
	maxSection = 3000
	maxStatus  = 600
	maxLines   = 40    // Slack takes 50 blocks
	maxText    = 10000 // Slack refuses blocks at about 12,000 characters in all, though it documents no such limit
)

const ellipsis = "…"

type object = map[string]any

// escape writes text so that Slack shows it as it is, on one line, with no mention or link in it.
func escape(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(hint.Printable(text))
}

// fit escapes a line and cuts it to a size.
func fit(line string, size int) (fitted string, isWhole bool) {
	fitted = escape(hint.Clip(line, size+1))
	if len(line) <= size && len(fitted) <= size {
		return fitted, true
	}
	fitted = strings.ToValidUTF8(fitted[:min(len(fitted), size-len(ellipsis))], "")
	if entity := strings.LastIndex(fitted, "&"); entity > strings.LastIndex(fitted, ";") {
		fitted = fitted[:entity]
	}
	return fitted + ellipsis, false
}

// fitLines returns as much of the lines as a message holds, escaped.
func fitLines(lines []string) (fitted []string, isWhole bool) {
	isWhole = true
	room := maxText
	for _, line := range lines {
		if len(fitted) == maxLines || room < len(ellipsis) {
			return fitted, false
		}
		text, isWholeLine := fit(line, min(room, maxSection))
		if text != "" { // Slack refuses an empty section
			fitted = append(fitted, text)
		}
		room -= len(text)
		isWhole = isWhole && isWholeLine
	}
	return fitted, isWhole
}

// ShowsWholeCall reports whether a reader in Slack sees all that they would approve.
func (m Message) ShowsWholeCall() bool {
	_, isWhole := fitLines(m.Text)
	return isWhole && !m.IsMasked
}

func plainText(escaped string) object {
	return object{"type": "plain_text", "text": escaped, "emoji": false}
}

// blocks returns a message's header, its lines, and a footer that leads to its request.
func blocks(m Message) []object {
	title, _ := fit(m.Title, maxHeader)
	all := []object{{"type": "header", "text": plainText(title)}}
	lines, _ := fitLines(m.Text)
	for _, line := range lines {
		all = append(all, object{"type": "section", "text": plainText(line), "expand": true})
	}
	var footer []object
	if m.Status != "" {
		status, _ := fit(m.Status, maxStatus)
		footer = append(footer, plainText(status))
	}
	if m.Pending != "" && !m.ShowsWholeCall() {
		footer = append(footer, plainText("Part of this request is not shown here. Read all of it before you approve."))
	}
	if m.URL != "" {
		link := "<" + escape(m.URL) + "|Open the request>"
		footer = append(footer, object{"type": "mrkdwn", "text": link, "verbatim": true})
	}
	if m.Command != "" {
		footer = append(footer, plainText("In a terminal: "+escape(m.Command)))
	}
	if footer != nil {
		all = append(all, object{"type": "context", "elements": footer})
	}
	return all
}

// buttons returns the block that answers a pending request. Nobody can approve what they cannot see.
func buttons(m Message) object {
	button := func(label, action, style string) object {
		return object{
			"type": "button", "text": plainText(label), "action_id": action, "value": m.Pending, "style": style,
		}
	}
	var elements []object
	if m.ShowsWholeCall() {
		elements = append(elements, button("Approve", ApproveAction, "primary"))
	}
	return object{"type": "actions", "elements": append(elements, button("Deny", DenyAction, "danger"))}
}

// incomingWebhookBody returns a message for an incoming webhook. Slack shows the blocks. The text has the same words,
// for the other services that take this format.
func incomingWebhookBody(m Message) object {
	lines, _ := fitLines(m.Text)
	lines = append([]string{escape(m.Title)}, lines...)
	if m.Status != "" {
		status, _ := fit(m.Status, maxStatus)
		lines = append(lines, status)
	}
	if m.URL != "" {
		lines = append(lines, escape(m.URL))
	} else if m.Command != "" {
		lines = append(lines, "In a terminal: "+escape(m.Command))
	}
	return object{
		"text": strings.Join(lines, "\n"), "blocks": blocks(m),
		"mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
	}
}
