package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/store"
)

func (a *app) tokensCommand() *cobra.Command {
	revoke := &cobra.Command{Use: "revoke ID", Short: "Revoke a token, by its id or its whole text", Args: takes(1, 1)}
	return group("tokens", "Manage the API tokens that the service accepts",
		`A token names a caller, and has one or more roles. See docs/service.md.`,
		a.createTokenCommand(),
		a.operating(&cobra.Command{Use: "list", Short: "Show every token, without its secret", Args: takes(0, 0)},
			a.listTokens),
		withAsFlag(a.inspecting(revoke, func(op operation) error {
			t, err := identity.RevokeToken(op.ctx, op.ring.Store, op.args[0], op.Name)
			if err != nil {
				return err
			}
			return tokenTable.print(a, t)
		})))
}

func (a *app) createTokenCommand() *cobra.Command {
	var t identity.Token
	var roles []string
	life := 90 * 24 * time.Hour
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a token and print it, which is the only time that it is shown",
		Example: `  tollbar tokens create --agent support --user cust_402 --grant refund
  tollbar tokens create --role approver --user shift-lead --grant manager`,
		Args: takes(0, 0),
	}
	a.operating(cmd, func(op operation) error {
		t.Agent, t.User, t.Grants, t.Session = a.caller.Agent, a.caller.User, a.grants(), a.session
		for _, role := range roles {
			t.Roles = append(t.Roles,
				identity.Role(strings.Replace(strings.TrimSpace(role), "administrator", "admin", 1)))
		}
		if op.location == store.InMemory || t.Rate < 0 || t.Roles == nil ||
			max(len(t.Agent), len(t.User), len(t.Session)) > wire.MaxName {
			return usageError(cmd, fmt.Sprintf("a token needs a state that lasts, a role, a rate of 0 or more, "+
				"and names of at most %d bytes", wire.MaxName))
		}
		text, err := identity.CreateToken(op.ctx, op.ring.Store, &t, life, op.Name)
		if err != nil {
			return err
		}
		return a.printResult(struct {
			identity.Token
			Text string `json:"token"`
		}{t, text}, "%s", text)
	})
	flags := cmd.Flags()
	flags.StringSliceVar(&roles, "role", []string{string(identity.Agent)},
		"its `ROLE`: agent, host, approver, admin, auditor, monitor or user (repeatable)")
	flags.StringVar(&t.Name, "name", "", "a `TEXT` that says what it is for")
	flags.IntVar(&t.Rate, "rate", 0, "allow it `N` requests a second (default: the server's --rate)")
	flags.Var(lengthFlag{&life, time.Second, 10 * year}, "expires", "how long it lasts")
	a.withCallerFlags(cmd)
	flags.Lookup("session").Usage = "the session `ID` of events that name none (default: one that ends when idle)"
	return withAsFlag(cmd)
}

func (a *app) listTokens(op operation) error {
	all, err := identity.ListTokens(op.view())
	return tokenTable.list(a, all, err, "There is no token in %s. `tollbar tokens create` makes one.", op.location)
}

var tokenTable = table[identity.Token]{
	header: []string{"ID", "STATUS", "ROLES", "AGENT", "USER", "GRANTS", "EXPIRES", "NAME"},
	row: func(t identity.Token) []string {
		grants := cmp.Or(strings.Join(t.Grants, ","), "-")
		return []string{
			t.ID, t.Status, spaced(t.Roles), cmp.Or(t.Agent, "-"), cmp.Or(t.User, "-"), grants,
			localTime(t.Expires), t.Name,
		}
	},
}
