package policy

import (
	"cmp"
	"fmt"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var webhookKeys = yamldoc.Keys{"url", "secret", "format"}

func (l *loader) readWebhooks(n *yamldoc.Node) {
	for _, item := range n.OneOrMany() {
		fields := item.Fields(webhookKeys)
		h := settings.Webhook{
			URL: fields["url"].Text(), Secret: fields["secret"].Text(),
			Slack: fields["format"].Choice("json", "slack") == "slack",
		}
		h.ID = strictjson.Digest(h.URL)[:12]
		switch {
		case fields["url"] == nil:
			item.Fail("a webhook needs a `url`")
		case checkURL(h.URL) != nil:
			fields["url"].Fail("%v", checkURL(h.URL))
		case fields["secret"] == nil && !h.Slack:
			item.Fail("a webhook needs a `secret` to sign with, such as \"${WEBHOOK_SECRET}\"")
		case h.Secret != "" && settings.Variables(h.Secret) == nil:
			if _, err := settings.SigningKey(h.Secret); err != nil {
				fields["secret"].Fail("%v", err)
			}
		}
		l.webhooks = append(l.webhooks, h)
	}
}

// Webhooks returns who hears of requests for approval, with variables expanded. The Slack app is one of them.
func (p *Policy) Webhooks() (all []settings.Webhook, err error) {
	for _, h := range p.webhooks {
		expanded, err := expandWebhook(h)
		if err != nil && h.IsSlackApp() {
			return nil, fmt.Errorf("slack: %w", err)
		} else if err != nil {
			return nil, fmt.Errorf("webhooks: %w", err)
		}
		all = append(all, expanded)
	}
	return all, nil
}

func expandWebhook(h settings.Webhook) (settings.Webhook, error) {
	var variables settings.Expander
	h.URL, h.Secret = variables.Text(h.URL), variables.Text(h.Secret)
	h.Token, h.Channel = variables.Text(h.Token), variables.Text(h.Channel)
	_, badSecret := settings.SigningKey(h.Secret)
	return h, cmp.Or(variables.Err, checkURL(h.URL), badSecret)
}
