package slack

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/outside/webhook"
	"github.com/tollbar/tollbar/internal/state/approval"
)

// send reads a body that comes with the signature of another, or of itself.
func send(body, signed string) (*click, error) {
	const secret = "the app's secret"
	now := fmt.Sprint(time.Now().Unix())
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("v0:" + now + ":" + signed))
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header.Set("X-Slack-Request-Timestamp", now)
	r.Header.Set("X-Slack-Signature", fmt.Sprintf("v0=%x", mac.Sum(nil)))
	return readClick(httptest.NewRecorder(), &web.Request{Request: r}, secret)
}

func form(member, action, request string) string {
	payload, _ := json.Marshal(map[string]any{
		"type": "block_actions", "user": map[string]string{"id": member, "team_id": "T1"},
		"actions": []map[string]string{{"action_id": action, "value": request}},
	})
	return url.Values{"payload": {string(payload)}}.Encode()
}

// A signed click is read as it was made, and only a member's click on one of the two buttons is taken.
func FuzzClick(f *testing.F) {
	f.Add("U1", webhook.ApproveAction, "ap_1")
	f.Add(`U"&payload=`, webhook.DenyAction, "a+b %41")
	f.Add("", webhook.ApproveAction, "ap_1")
	f.Add("U1", strings.ToUpper(webhook.ApproveAction), "ap_1")
	f.Fuzz(func(t *testing.T, member, action, request string) {
		body := form(member, action, request)
		if !utf8.ValidString(member) || !utf8.ValidString(request) || len(body) > maxBody {
			return
		}
		c, err := send(body, body)
		isApproval := action == webhook.ApproveAction
		if (err == nil) != (member != "" && (isApproval || action == webhook.DenyAction)) {
			t.Fatalf("got the error %v", err)
		}
		if err != nil {
			return
		}
		if c.User.ID != member || c.Actions[0].Request != request || (c.status() == approval.Approved) != isApproval {
			t.Fatalf("got %+v", c)
		}
	})
}

// No body passes under another's signature. Under its own, it is refused or is one whole answer.
func FuzzBody(f *testing.F) {
	signed := form("U1", webhook.DenyAction, "ap_1")
	for _, body := range []string{
		signed, signed + "&", form("U1", webhook.ApproveAction, "ap_1"), "payload=null", "payload=%",
		`payload={"type":"block_actions","user":{"id":"U1"},"actions":[]}`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if _, err := send(body, signed); (err == nil) != (body == signed) {
			t.Fatalf("got the error %v", err)
		}
		c, err := send(body, body)
		if err != nil {
			return
		}
		isAnswer := c.status() == approval.Approved || c.status() == approval.Denied
		if !isAnswer || c.User.ID == "" || !strings.HasSuffix(c.signed, ":"+body) {
			t.Fatalf("got %+v", c)
		}
	})
}
