// Package settings holds the plain values that a policy gives to the packages which act on them,
// so that neither side imports the other.
package settings

// Webhook is an address that hears of requests and findings.
type Webhook struct {
	ID     string // the same for as long as the policy spells its URL, or its channel, the same
	URL    string
	Secret string
	Slack  bool

	// Token and Channel are set for a Slack app. URL is then that of Slack's Web API.
	Token, Channel string
}

// IsSlackApp reports whether messages go through Slack's Web API, where they have buttons and can be edited.
func (h Webhook) IsSlackApp() bool { return h.Channel != "" }

// WebhookIDs returns the id of each webhook.
func WebhookIDs(receivers []Webhook) (ids []string) {
	for _, h := range receivers {
		ids = append(ids, h.ID)
	}
	return ids
}

// Destination keeps checkpoints where the state's owner cannot take them back.
type Destination struct {
	File    string // is appended to
	URL     string // gets a POST
	Headers map[string]string
}

// PermitColumn is where a row keeps its permit.
const PermitColumn = "permit"

// The operations that a permit can allow on a row.
const (
	Insert = "insert"
	Update = "update"
	Delete = "delete"
)
