package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// maxSlackAnswer bounds an answer of the Web API, which repeats the message.
const maxSlackAnswer = 1 << 20

// SlackPost names a message that the app has posted.
type SlackPost struct {
	Channel   string `json:"channel"`
	Timestamp string `json:"ts"`
}

// slackError is the code with which the Web API refuses a call.
type slackError string

func (code slackError) Error() string {
	switch code {
	case "not_in_channel", "channel_not_found":
		return fmt.Sprintf("Slack answered %s; check `slack.channel`, and invite the app to that channel", string(code))
	case "invalid_auth", "token_revoked", "account_inactive", "missing_scope":
		return fmt.Sprintf("Slack answered %s; `slack.token` must be a bot token with the scope chat:write",
			string(code))
	}
	return fmt.Sprintf("Slack answered %.100q", string(code))
}

// sendAsApp posts a message, with buttons if its request is pending, or puts it in the place of an earlier one.
func sendAsApp(ctx context.Context, app settings.Webhook, m Message, earlier SlackPost) (SlackPost, error) {
	layout := blocks(m)
	if m.Pending != "" {
		layout = append(layout, buttons(m))
	}
	notification, _ := fit(m.Title, maxSection)
	arguments := object{"text": notification, "blocks": layout}
	if earlier.Timestamp != "" {
		arguments["channel"], arguments["ts"] = earlier.Channel, earlier.Timestamp
		_, err := callSlack(ctx, app, "chat.update", arguments)
		mustRepost := errors.Is(err, slackError("message_not_found")) ||
			errors.Is(err, slackError("edit_window_closed"))
		if !mustRepost {
			return earlier, err
		}
		delete(arguments, "ts")
	}
	arguments["channel"], arguments["unfurl_links"], arguments["unfurl_media"] = app.Channel, false, false
	return callSlack(ctx, app, "chat.postMessage", arguments)
}

// TellInPrivate shows a text in the app's channel to one member alone.
func TellInPrivate(ctx context.Context, app settings.Webhook, member, text string) error {
	text, _ = fit(text, maxSection)
	_, err := callSlack(ctx, app, "chat.postEphemeral", object{
		"channel": app.Channel, "user": member, "text": text,
		"blocks": []object{{"type": "section", "text": plainText(text)}},
	})
	return err
}

// callSlack calls a method of the Web API, and returns the message that its answer names.
func callSlack(ctx context.Context, app settings.Webhook, method string, arguments object) (SlackPost, error) {
	body, err := strictjson.Marshal(arguments)
	if err != nil {
		return SlackPost{}, err
	}
	headers := map[string]string{
		"Authorization": "Bearer " + app.Token, "Content-Type": "application/json; charset=utf-8",
	}
	response, err := post(ctx, strings.TrimSuffix(app.URL, "/")+"/"+method, headers, body)
	if err != nil {
		return SlackPost{}, err
	}
	defer response.Body.Close()
	var answer struct {
		SlackPost
		OK    bool   `json:"ok"`
		Error string `json:"error"`
	}
	text, err := outbound.ReadUpTo(response.Body, maxSlackAnswer)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	switch {
	case err != nil:
		return SlackPost{}, fmt.Errorf("the answer to %s cannot be read: %w", method, err)
	case !answer.OK:
		return SlackPost{}, slackError(answer.Error)
	}
	return answer.SlackPost, nil
}
