package server

import (
	"context"
	"fmt"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/internal/state/approval"
)

// In the older protocol, the gate takes a form back once it notices another's answer. So the user's answer crosses that
// one only in most tries, and each outcome is checked.
func TestAFormsAnswerThatCrossesAnOppositeOneRefusesTheCall(t *testing.T) {
	t.Parallel()
	for first, reply := range map[approval.Status]*sdk.ElicitResult{
		approval.Approved: {Action: "decline"},
		approval.Denied:   {Action: "accept", Content: map[string]any{"approve": true}},
	} {
		u := newUpstream(t, "crm")
		s := newSite(t, "tools: {add: {ask: true, approvers: user}}", only(u.URL))
		session := s.connect(s.token("agent a u"), oldEra, &sdk.ClientOptions{
			ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
				s.answer(approvalIn(r.Params.Message), first)
				return reply, nil
			},
		})
		hasCrossed := false
		for try := 0; !hasCrossed && try < 200; try++ {
			text := fmt.Sprintf("try-%d.", try)
			hasCrossed = strings.Contains(call(t, session, "add", text), "already "+string(first)+" by boss")
			hasRun := strings.Contains(u.seen(), text)
			if hasRun != (first == approval.Approved && !hasCrossed) {
				t.Fatalf("%s first: crossed is %t, and run is %t", first, hasCrossed, hasRun)
			}
		}
		if !hasCrossed {
			t.Errorf("%s first: no call was told who had answered", first)
		}
	}
}
