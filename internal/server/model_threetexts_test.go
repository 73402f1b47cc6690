package server

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
)

// threeTextLayouts returns answers that have these texts.
func threeTextLayouts(texts ...string) map[string]layout {
	var quoted, blocks, streamedBlocks []string
	for i, text := range texts {
		block := `{"type":"text","text":` + strconv.Quote(text) + `}`
		quoted, blocks = append(quoted, strconv.Quote(text)), append(blocks, block)
		streamedBlocks = append(streamedBlocks,
			fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, block),
			fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, i))
	}
	parts, item := streamedMessage(0, quoted...)
	output := `{"output":[` + item + `]}`
	return map[string]layout{
		"parts":           {scripted.Responses, false, []string{output}},
		"streamed parts":  {scripted.Responses, true, append(parts, `{"type":"response.completed","response":`+output+`}`)},
		"blocks":          {scripted.Anthropic, false, []string{`{"content":[` + strings.Join(blocks, ",") + `]}`}},
		"streamed blocks": {scripted.Anthropic, true, append(streamedBlocks, `{"type":"message_stop"}`)},
	}
}

func TestAMatchIsMaskedAcrossAShortMiddleText(t *testing.T) {
	t.Parallel()
	const policy = "screen:\n  patterns: {memo: '(?s)begin memo.*end'}\n" +
		"  reply: {secrets: redact, cards: redact, memo: redact}\n" + smallPayments
	const start = "Use " + liveKey + " or " + card + ", begin memo hush"
	text := start + strings.Repeat(" hush", 200) + " end."
	for name, l := range threeTextLayouts() {
		t.Run(name, func(t *testing.T) {
			a := agentFor(l.format, l.streams)
			provider := a.meetStub(t, policy)
			for at := range len(start) {
				provider.answers(threeTextLayouts(text[:at], text[at:at+2], text[at+2:])[name].events...)
				a.history = nil
				got := l.shownOnce(t, a.say("Tell.").ask("200"))
				if got != "Use [redacted:secrets] or [redacted:cards], [redacted:memo]." {
					t.Errorf("split at %d: %.120q", at, got)
				}
			}
		})
	}
}
