// Package webhook posts messages to the addresses that a policy names, and to Slack.
package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Timeout bounds one post.
const Timeout = 5 * time.Second

// Message is one piece of news. Its JSON form is the body of a webhook.
type Message struct {
	ID      string    `json:"-"` // the same on every try
	Data    any       `json:"data"`
	Time    time.Time `json:"timestamp"`
	Type    string    `json:"type"`
	URL     string    `json:"url,omitempty"`     // the console's page of a request
	Command string    `json:"command,omitempty"` // that shows the request

	Title  string   `json:"-"` // for people. It has no word of the model's
	Text   []string `json:"-"` // lines for people, which may quote the model
	Status string   `json:"-"` // for people: who has answered, and until when others can

	Pending  string `json:"-"` // the id of the request, if it waits for an answer
	IsMasked bool   `json:"-"` // Text lacks part of the call
}

// Send posts a message. A Slack app edits the earlier post, if there is one, and returns the post to edit next time.
func Send(ctx context.Context, h settings.Webhook, m Message, earlier SlackPost) (SlackPost, error) {
	if h.IsSlackApp() {
		return sendAsApp(ctx, h, m, earlier)
	}
	var payload any = m
	if h.Slack {
		payload = incomingWebhookBody(m)
	}
	body, err := strictjson.Marshal(payload)
	if err != nil {
		return SlackPost{}, err
	}
	headers, err := signedHeaders(h, m.ID, body)
	if err != nil {
		return SlackPost{}, err
	}
	return SlackPost{}, Post(ctx, h.URL, headers, body)
}

// signedHeaders returns the headers of the Standard Webhooks specification.
func signedHeaders(h settings.Webhook, id string, body []byte) (map[string]string, error) {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	headers := map[string]string{"Webhook-Id": id, "Webhook-Timestamp": timestamp}
	if h.Secret == "" {
		return headers, nil
	}
	key, err := settings.SigningKey(h.Secret)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	headers["Webhook-Signature"] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return headers, nil
}

var client = http.Client{
	Timeout:       Timeout,
	CheckRedirect: outbound.NoRedirect,
}

// Post sends a JSON body, and fails unless the answer is 2xx. Its errors name only the host, since a URL may be a
// secret.
func Post(ctx context.Context, address string, headers map[string]string, body []byte) error {
	response, err := post(ctx, address, headers, body)
	if err == nil {
		_ = response.Body.Close() // only the status matters
	}
	return err
}

// post is Post for a caller that reads the answer, and closes it.
func post(ctx context.Context, address string, headers map[string]string, body []byte) (*http.Response, error) {
	request, err := outbound.NewPost(ctx, address, headers, body)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", request.URL.Host, outbound.WithoutURL(err))
	}
	if response.StatusCode/100 != 2 {
		_ = response.Body.Close() // only the status matters
		return nil, fmt.Errorf("%s answered %d", request.URL.Host, response.StatusCode)
	}
	return response, nil
}
