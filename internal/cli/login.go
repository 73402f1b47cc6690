package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/clientconfig"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
)

func (a *app) loginCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login SERVER | --url URL",
		Short: "Sign in to an MCP server that has auth: oauth",
		Long: `Sign a user in to an MCP server that has "auth: oauth". Login prints a link, and waits ten
minutes for the browser to come back. The gate then keeps the tokens encrypted, and refreshes
them. Give the same --policy, --state and --user as you give to "tollbar mcp". See
docs/upstream-auth.md.`,
		Example: "  tollbar login tracker\n  tollbar login --url https://tracker.example/mcp",
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	cmd.Flags().StringArrayVar(&a.serverHeaders, "header", nil,
		"a `HEADER` that the server of --url also needs (repeatable)")
	return a.withSignInFlags(a.operating(cmd, func(op operation) error {
		server, err := a.serverToSignIn(op.args)
		if err != nil {
			return err
		}
		if op.location == store.InMemory {
			return errors.New("a state in memory would forget the sign-in; give the gate's --state")
		}
		ctx, stop := untilSignalled(op.ctx)
		defer stop()
		signIn, err := a.beginSignIn(ctx, oauthclient.New(op.ring, a.log), server, !noBrowser)
		if err != nil {
			return err
		}
		if isTerminal(a.stdin) {
			a.warnf("If your browser is on another machine, paste here the address at which it ends up.")
		}
		go a.readPastedAnswers(ctx, signIn)
		if err := awaitSignIn(signIn, server); err != nil {
			return err
		}
		return a.reportSignIn(server, true, "Signed in to %s.")
	}))
}

func (a *app) logoutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logout SERVER | --url URL", Short: "Delete a user's tokens for an MCP server, and revoke them",
	}
	return a.withSignInFlags(a.operating(cmd, func(op operation) error {
		server, unusable := a.serverToSignIn(op.args)
		if unusable != nil && len(op.args) == 0 {
			return unusable
		}
		if unusable != nil { // tokens outlast their server's entry in the policy
			server = policy.Server{Name: op.args[0]}
		}
		out, err := oauthclient.New(op.ring, a.log).Logout(op.ctx, server, a.caller.User)
		switch {
		case err != nil:
			return err
		case !out.WasSignedIn && unusable != nil:
			return unusable
		case !out.WasSignedIn:
			return a.reportSignIn(server, false, "There was no sign-in to %s.")
		case out.NotRevoked != nil:
			a.warnf("tollbar: warning: the tokens are deleted, but not revoked: %v; "+
				"end the gate's access in your account there", out.NotRevoked)
		}
		return a.reportSignIn(server, false, "Signed out of %s.")
	}))
}

func (a *app) withSignInFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.serverURL, "url", "", "the server's `URL`, if the gate is given it as --url")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 1 && cmd.Flags().Changed("url") {
			return usageError(cmd, "give one server's name, or --url")
		}
		return nil
	}
	return a.withUserFlag(cmd)
}

// withUserFlag is for the commands that reach a server with a user's sign-in.
func (a *app) withUserFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.caller.User, "user", "",
		"the `ID` of the user who signs in to servers (default: no user)")
	return cmd
}

// serverToSignIn returns the policy's server that an argument names, or else that of --url.
func (a *app) serverToSignIn(args []string) (s policy.Server, err error) {
	if len(args) == 0 {
		named, err := a.namedServer(nil)
		switch {
		case err != nil:
			return s, err
		case named == nil:
			return s, errors.New("name one of the policy's servers, or give --url")
		case named.Auth == nil:
			return s, errors.New("a server that is given an Authorization header needs no sign-in")
		}
		return *named, nil
	}
	if isHTTPURL(args[0]) {
		return s, errors.New("give a server's name from the policy, or its URL after --url")
	}
	p, err := a.loadPolicySettings()
	if err != nil {
		return s, err
	}
	all := p.WrittenServers()
	i := slices.IndexFunc(all, func(s policy.Server) bool { return s.Name == args[0] })
	if i < 0 {
		return s, fmt.Errorf("the policy has no server %q%s", args[0], hint.Choices(args[0], p.ServerNames()))
	}
	s = all[i]
	if s.Auth == nil || s.Auth.Kind != policy.OAuth {
		return s, fmt.Errorf("users do not sign in to the server %s, since it has no `auth: oauth`", s.Name)
	}
	if s.Client != "" {
		if _, err := clientconfig.SetVariables(p.File, s); err != nil {
			return s, err
		}
	}
	if s, err = s.Expanded(); err != nil {
		return s, fmt.Errorf("servers.%s: %w", s.Name, err)
	}
	return s, nil
}

func labelOf(s policy.Server) string { return credential.Owner{Server: s.Name, URL: s.URL}.Label() }

// beginSignIn prints the link of a new sign-in, and on a terminal may also open it.
func (a *app) beginSignIn(
	ctx context.Context, service *oauthclient.Service, s policy.Server, mayOpen bool,
) (*oauthclient.LocalSignIn, error) {
	signIn, err := service.BeginLocal(ctx, s, a.caller.User, oauthclient.Challenge{})
	if err != nil {
		return nil, fmt.Errorf("cannot sign in to %s: %w", labelOf(s), err)
	}
	if a.json {
		err = a.printJSON(map[string]any{"id": labelOf(s), "url": signIn.URL})
	} else {
		a.printf("To sign in to %s, open this link:", cmp.Or(s.Name, "the server"))
		a.printf("  %s", signIn.URL)
	}
	if mayOpen && isTerminal(a.stdin) {
		go openBrowser(signIn.URL)
	}
	return signIn, err
}

func awaitSignIn(signIn *oauthclient.LocalSignIn, s policy.Server) error {
	<-signIn.Done()
	if err := signIn.Err(); err != nil {
		return store.Refusal(fmt.Sprintf("not signed in to %s: %v", labelOf(s), err))
	}
	return nil
}

// readPastedAnswers takes the issuer's answer from the input, for a browser that cannot reach this machine.
func (a *app) readPastedAnswers(ctx context.Context, signIn *oauthclient.LocalSignIn) {
	for lines := bufio.NewScanner(a.stdin); lines.Scan(); {
		_, text, _ := strings.Cut(strings.TrimSpace(lines.Text()), "?")
		query, _ := url.ParseQuery(text) // what is left of a broken one has no state
		if errors.Is(signIn.Answer(ctx, query), oauthclient.ErrUnknownSignIn) {
			a.warnf("That is not the address of this sign-in's answer, which starts with http://127.0.0.1.")
		}
	}
}

func openBrowser(link string) {
	command := []string{"xdg-open", link}
	switch runtime.GOOS {
	case "darwin":
		command = []string{"open", link}
	case "windows":
		command = []string{"rundll32", "url.dll,FileProtocolHandler", link}
	}
	_ = exec.Command(command[0], command[1:]...).Run() // the link has been printed too
}

func (a *app) reportSignIn(s policy.Server, isSignedIn bool, format string) error {
	if a.json {
		return a.printJSON(map[string]any{"id": labelOf(s), "user": a.caller.User, "signedIn": isSignedIn})
	}
	whom := ""
	if a.caller.User != "" {
		whom = fmt.Sprintf(" as %q", a.caller.User)
	}
	a.printf(format, labelOf(s)+whom)
	return nil
}
