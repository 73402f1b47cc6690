package model

import (
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
)

// Anthropic's connector_text block has what the model says between its calls. It is signed, so under `screen.reply` it
// is held until it is whole. It then passes as it is, or becomes a plain text if screening has changed it.

const connectorKind = "connector_text"

func connectorText(o object) string { return o.Text(connectorKind) + o.Text("text") }

// screenConnector returns a whole block, or a text in its place.
func (t *turn) screenConnector(content object) object {
	given := connectorText(content)
	if shown := t.screenWhole(given); shown != given {
		return history.TextBlock(shown)
	}
	return content
}

func (b *block) isConnector() bool {
	return open(b.start.Get("content_block")).Text("type") == connectorKind
}

// sendConnector sends the events that were held of a block, or a text in their place.
func (s *anthropicStream) sendConnector(b *block) {
	var given strings.Builder
	given.WriteString(connectorText(open(b.start.Get("content_block"))))
	for _, event := range b.deltas {
		given.WriteString(connectorText(open(event.Get("delta"))))
	}
	if shown := s.screenWhole(given.String()); shown != given.String() {
		s.sendText(b, shown)
		return
	}
	s.send("content_block_start", b.start)
	for _, event := range b.deltas {
		s.send("content_block_delta", event)
	}
}
