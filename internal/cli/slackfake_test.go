//go:build unix

package cli

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// This file is a Slack on loopback, written from the reference at docs.slack.dev: chat.postMessage, chat.update,
// chat.postEphemeral, incoming webhooks, Block Kit, the block_actions payload, and signed requests. It knows only the
// fields that the gate needs, and fails the test on any other.

const (
	slackToken     = "xoxb-test"
	slackSecret    = "the signing secret"
	slackChannel   = "C0APPROVALS"
	slackWorkspace = "T0OURS"
)

type slackMessage struct {
	Channel     string       `json:"channel,omitempty"`
	TS          string       `json:"ts,omitempty"`
	User        string       `json:"user,omitempty"`
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	Mrkdwn      *bool        `json:"mrkdwn,omitempty"`
	UnfurlLinks *bool        `json:"unfurl_links,omitempty"`
	UnfurlMedia *bool        `json:"unfurl_media,omitempty"`
}

type slackBlock struct {
	Type     string            `json:"type"`
	Text     *slackText        `json:"text,omitempty"`
	Expand   bool              `json:"expand,omitempty"`
	Elements []json.RawMessage `json:"elements,omitempty"`
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Emoji    *bool  `json:"emoji,omitempty"`
	Verbatim *bool  `json:"verbatim,omitempty"`
}

type slackButton struct {
	Type     string    `json:"type"`
	Text     slackText `json:"text"`
	ActionID string    `json:"action_id"`
	Value    string    `json:"value"`
	Style    string    `json:"style"`
}

// slackView is a message as people see it.
type slackView struct {
	message slackMessage
	text    string   // a line for each text, led by the type of its block
	markup  []string // the texts in which Slack would find mentions and links
	buttons map[string]slackButton
}

func decodeKnown(data []byte, into any) error {
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func (v *slackView) addText(block string, text *slackText, most int, types ...string) error {
	switch {
	case text == nil || !slices.Contains(types, text.Type):
		return fmt.Errorf("a %s needs a text of the types %v", block, types)
	case text.Text == "" || utf8.RuneCountInString(text.Text) > most:
		return fmt.Errorf("the text of a %s must have 1 to %d characters", block, most)
	case text.Type == "mrkdwn" && text.Emoji != nil, text.Type == "plain_text" && text.Verbatim != nil:
		return errors.New("emoji is for plain_text, and verbatim for mrkdwn")
	case text.Type == "mrkdwn" || strings.ContainsAny(text.Text, "<>"):
		v.markup = append(v.markup, text.Text)
	}
	v.text += block + ": " + strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(text.Text) + "\n"
	return nil
}

func (v *slackView) addButton(element []byte) error {
	var b slackButton
	err := decodeKnown(element, &b)
	_, isRepeated := v.buttons[b.ActionID]
	isStyled := slices.Contains([]string{"", "primary", "danger"}, b.Style)
	if b.Type != "button" || isRepeated || len(b.ActionID) > 255 || len(b.Value) > 2000 || !isStyled {
		return fmt.Errorf("a bad button: %s", element)
	}
	v.buttons[b.ActionID] = b
	return cmp.Or(err, v.addText("button", &b.Text, 75, "plain_text"))
}

func (v *slackView) addBlock(b slackBlock) (err error) {
	switch {
	case b.Type == "header" && b.Elements == nil:
		return v.addText(b.Type, b.Text, 150, "plain_text")
	case b.Type == "section" && b.Elements == nil:
		return v.addText(b.Type, b.Text, 3000, "plain_text", "mrkdwn")
	case b.Type == "context" && b.Text == nil && len(b.Elements) >= 1 && len(b.Elements) <= 10:
		for _, element := range b.Elements {
			var text slackText
			err = errors.Join(err, decodeKnown(element, &text), v.addText(b.Type, &text, 3000, "plain_text", "mrkdwn"))
		}
		return err
	case b.Type == "actions" && b.Text == nil && len(b.Elements) >= 1 && len(b.Elements) <= 25:
		for _, element := range b.Elements {
			err = errors.Join(err, v.addButton(element))
		}
		return err
	}
	return fmt.Errorf("a bad block of the type %q", b.Type)
}

func viewOf(body []byte) (slackView, error) {
	v := slackView{buttons: map[string]slackButton{}}
	err := decodeKnown(body, &v.message)
	for _, block := range v.message.Blocks {
		err = errors.Join(err, v.addBlock(block))
	}
	if strings.ContainsAny(v.message.Text, "<>") {
		v.markup = append(v.markup, v.message.Text)
	}
	if len(v.message.Blocks) > 50 || utf8.RuneCountInString(v.text) > 12000 || v.message.Text == "" {
		err = errors.Join(err, errors.New("too many blocks, too much text, or no text to notify with"))
	}
	return v, err
}

type fakeSlack struct {
	*httptest.Server
	t *testing.T

	mu       sync.Mutex
	messages []slackView // in the channel. Each one's ts is its index
	private  []slackView
	clicks   int
	held     chan struct{} // if set, private messages wait until it is closed
}

func newFakeSlack(t *testing.T) *fakeSlack {
	s := &fakeSlack{t: t}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *fakeSlack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	v, err := viewOf(body)
	s.mu.Lock()
	held := s.held
	s.mu.Unlock()
	if held != nil && v.message.User != "" {
		<-held
	}
	answer := ""
	if err == nil {
		answer, err = s.take(r, v)
	}
	if err != nil {
		s.t.Errorf("Slack refuses %s: %v\n%.2000s", r.URL.Path, err, body)
		answer = `{"ok":false,"error":"invalid_arguments"}`
	}
	fmt.Fprint(w, answer)
}

// take carries out a call, and returns its answer.
func (s *fakeSlack) take(r *http.Request, v slackView) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, method := v.message, strings.TrimPrefix(r.URL.Path, "/api/")
	unfurls := m.UnfurlLinks == nil || *m.UnfurlLinks || m.UnfurlMedia == nil || *m.UnfurlMedia
	posted := slices.IndexFunc(s.messages, func(old slackView) bool { return old.message.TS == m.TS })
	switch {
	case r.Method != http.MethodPost || !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"):
		return "", errors.New("it is no POST of JSON")
	case r.URL.Path == "/services/incoming" && m.Channel == "" && !unfurls:
		s.messages = append(s.messages, v)
		return "ok", nil
	case r.Header.Get("Authorization") != "Bearer "+slackToken || m.Channel != slackChannel || len(m.Text) > 4000:
		return "", errors.New("not_authed, channel_not_found or msg_too_long")
	case method == "chat.postMessage" && m.TS == "" && m.User == "" && !unfurls:
		v.message.TS = fmt.Sprintf("1700000000.%06d", len(s.messages))
		s.messages = append(s.messages, v)
	case method == "chat.update" && posted >= 0 && m.User == "":
		s.messages[posted] = v
	case method == "chat.postEphemeral" && m.User != "" && m.TS == "":
		s.private = append(s.private, v)
		return `{"ok":true,"message_ts":"1700000001.000000"}`, nil
	default:
		return "", errors.New("an unknown method, or the wrong arguments for it")
	}
	return fmt.Sprintf(`{"ok":true,"channel":%q,"ts":%q,"message":{"type":"message"}}`, m.Channel, v.message.TS), nil
}

// find returns a message in the channel that has all the texts.
func (s *fakeSlack) find(texts ...string) (slackView, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.messages {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(v.text, text) }) {
			return v, true
		}
	}
	return slackView{}, false
}

// await is find, once there is such a message.
func (s *fakeSlack) await(texts ...string) (v slackView) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("a message with %q", texts), func() (isFound bool) {
		v, isFound = s.find(texts...)
		return isFound
	})
	return v
}

// expectPrivate takes the next private message, which must be for a member and have a text.
func (s *fakeSlack) expectPrivate(member, text string) {
	s.t.Helper()
	var next slackView
	testkit.Eventually(s.t, "a private message to "+member, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.private) == 0 {
			return false
		}
		next, s.private = s.private[0], s.private[1:]
		return true
	})
	testkit.Contains(s.t, next.message.User, member)
	testkit.Contains(s.t, next.text, text)
}

// click returns the form that Slack sends when a member of a workspace presses a button. The fake serves nothing at
// its response_url, so a post there fails the test.
func (s *fakeSlack) click(v slackView, action, member, workspace string) string {
	s.t.Helper()
	button, isThere := v.buttons[action]
	if !isThere {
		s.t.Fatalf("there is no button %s in:\n%s", action, v.text)
	}
	s.clicks++
	type object = map[string]any
	payload, err := json.Marshal(object{
		"type": "block_actions", "api_app_id": "A0TOLLBAR", "token": "unused", "trigger_id": fmt.Sprint("1.2.", s.clicks),
		"user":      object{"id": member, "username": "maria", "name": "maria", "team_id": workspace},
		"team":      object{"id": slackWorkspace, "domain": "ours"},
		"channel":   object{"id": slackChannel, "name": "approvals"},
		"container": object{"type": "message", "message_ts": v.message.TS, "channel_id": slackChannel, "is_ephemeral": false},
		"message":   v.message, "enterprise": nil, "is_enterprise_install": false, "response_url": s.URL + "/actions/1",
		"actions": []object{{
			"type": "button", "action_id": action, "block_id": "b1", "text": button.Text, "value": button.Value,
			"style": button.Style, "action_ts": fmt.Sprintf("1700000002.%06d", s.clicks),
		}},
	})
	testkit.Check(s.t, err)
	return url.Values{"payload": {string(payload)}}.Encode()
}

// slackHeaders returns the headers of a form that is signed at a time.
func slackHeaders(secret, form string, at time.Time) []string {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "v0:%d:%s", at.Unix(), form)
	return []string{
		"Content-Type", "application/x-www-form-urlencoded",
		"X-Slack-Request-Timestamp", fmt.Sprint(at.Unix()), "X-Slack-Signature", fmt.Sprintf("v0=%x", mac.Sum(nil)),
	}
}

// press has a member of our workspace press a button. The gate must acknowledge that.
func (s *fakeSlack) press(gate *replica, v slackView, action, member string) {
	s.t.Helper()
	form := s.click(v, action, member, slackWorkspace)
	expectStatus(s.t, gate.fromSlack(form, slackHeaders(slackSecret, form, time.Now())), "200")
}

func (r *replica) fromSlack(form string, headers []string) string {
	return r.post("", "/v1/slack/actions", form, headers...)
}

// expectReplay sends a click until it is refused as a replay. A gate that is slow acknowledges it before it knows.
func (r *replica) expectReplay(form string, headers []string) {
	r.t.Helper()
	testkit.Eventually(r.t, "409", func() bool { return strings.HasPrefix(r.fromSlack(form, headers), "409") })
}

func expectStatus(t *testing.T, answer, status string) {
	t.Helper()
	if !strings.HasPrefix(answer, status) {
		t.Fatalf("got %.300s, and not %s", answer, status)
	}
}
