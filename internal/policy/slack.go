package policy

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

const slackAPI = "https://slack.com/api"

var (
	slackKeys         = yamldoc.Keys{"token", "signing_secret", "channel", "workspace", "approvers", "api_url"}
	slackApproverKeys = yamldoc.Keys{"user", "grants"}

	slackID = lazy.Regexp(`^[A-Z][A-Z0-9]+$`)
)

// Slack is the app whose buttons answer requests for approval.
type Slack struct {
	App           settings.Webhook
	SigningSecret string
	Workspaces    []string                 // the ids of those whose members may answer
	Approvers     map[string]SlackApprover // by member id
}

// SlackApprover is who a member of Slack is to the gate.
type SlackApprover struct {
	User   string
	Grants []string
}

// readSlack reads the Slack app, and adds it to the webhooks.
func (l *loader) readSlack(n *yamldoc.Node) {
	if n == nil {
		return
	}
	fields := n.Fields(slackKeys)
	for _, required := range [][2]string{
		{"token", `the app's bot token, such as "${SLACK_BOT_TOKEN}"`},
		{"signing_secret", `the app's signing secret, such as "${SLACK_SIGNING_SECRET}"`},
		{"channel", "the id of the channel to post in, such as C0123456789"},
		{"workspace", "the id of the approvers' workspace, such as T0123456789"},
		{"approvers", "who may answer, such as {U0123456789: {user: maria, grants: [finance]}}"},
	} {
		if fields[required[0]] == nil {
			n.Fail("`slack` needs `%s`: %s", required[0], required[1])
		}
	}
	app := settings.Webhook{
		URL: cmp.Or(fields["api_url"].Text(), slackAPI), Token: fields["token"].Text(),
		Channel: fields["channel"].Text(),
	}
	app.ID = strictjson.Digest("slack " + app.Channel)[:12]
	if err := checkURL(app.URL); err != nil {
		fields["api_url"].Fail("%v", err)
	}
	if app.Channel != "" && settings.Variables(app.Channel) == nil {
		checkSlackID(fields["channel"], app.Channel, "CG", "a channel")
	}
	l.slack = &Slack{App: app, SigningSecret: fields["signing_secret"].Text()}
	l.slack.Approvers = readSlackApprovers(fields["approvers"])
	for _, item := range fields["workspace"].OneOrMany() {
		id := item.Text()
		checkSlackID(item, id, "TE", "a workspace or an organization")
		l.slack.Workspaces = append(l.slack.Workspaces, id)
	}
	l.webhooks = append(l.webhooks, app)
}

func readSlackApprovers(n *yamldoc.Node) map[string]SlackApprover {
	approvers := map[string]SlackApprover{}
	for _, member := range n.Pairs() {
		checkSlackID(member.Key, member.Name, "UW", "a member")
		fields := member.Value.Fields(slackApproverKeys)
		if fields["user"] == nil {
			member.Key.Fail("an approver needs a `user`: this person's id, as `caller.user` has it in their own calls")
		}
		approvers[member.Name] = SlackApprover{User: fields["user"].Text(), Grants: fields["grants"].Texts()}
	}
	return approvers
}

// checkSlackID reports a text that is not an id with one of the initials. A name will not do, since people choose it.
func checkSlackID(n *yamldoc.Node, id, initials, of string) {
	if id != "" && (!slackID().MatchString(id) || !strings.Contains(initials, id[:1])) {
		n.Fail("expected the id of %s in Slack, such as %s0123456789, and not a name", of, initials[:1])
	}
}

// Slack returns the Slack app with variables expanded, or nil if there is none. Only a server needs its signing secret.
func (p *Policy) Slack() (*Slack, error) {
	if p.slack == nil {
		return nil, nil
	}
	s := *p.slack
	var noApp, noSecret error
	s.App, noApp = expandWebhook(s.App)
	s.SigningSecret, noSecret = settings.Expand(s.SigningSecret)
	if err := cmp.Or(noApp, noSecret); err != nil {
		return nil, fmt.Errorf("slack: %w", err)
	}
	return &s, nil
}
