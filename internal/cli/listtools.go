package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
)

// errNotSignedIn starts the error of a command that needs a sign-in, and cannot ask for it.
var errNotSignedIn = errors.New("it needs you to sign in")

// toolsOfServer asks a server for its tools, with the user's credentials. If it wants a sign-in, and mayAsk is set,
// that is done on the spot.
func (a *app) toolsOfServer(ctx context.Context, s policy.Server, mayAsk bool) (tools []json.RawMessage, err error) {
	list := func(service *oauthclient.Service) (err error) {
		defer a.noteSlowServer().Stop()
		tools, err = mcp.ListTools(ctx, s, service, a.caller, version(), a.log)
		return err
	}
	if s.Auth == nil {
		err = list(nil)
		return tools, err
	}
	location, err := a.stateLocation()
	if err != nil {
		return nil, err
	}
	first := location
	if !store.Exists(location) { // only a sign-in is worth making one
		first = store.InMemory
	}
	err = a.withCredentials(ctx, first, list)
	if _, wanted := errors.AsType[*oauthclient.SignInError](err); !wanted {
		return tools, err
	}
	if !mayAsk {
		return nil, fmt.Errorf("%w; %s", errNotSignedIn, a.loginAdvice(s))
	}
	err = a.withCredentials(ctx, location, func(service *oauthclient.Service) error {
		signIn, err := a.beginSignIn(ctx, service, s, true)
		if err != nil {
			return err
		}
		if err := awaitSignIn(signIn, s); err != nil {
			return err
		}
		return list(service)
	})
	return tools, err
}

func (a *app) withCredentials(ctx context.Context, location string, use func(*oauthclient.Service) error) error {
	ring, err := a.settings.Gate.OpenState(ctx, location)
	if err != nil {
		return err
	}
	defer ring.Store.Close() // every commit is already durable
	defer ring.Close()
	return use(oauthclient.New(ring, a.log))
}

// loginAdvice names the command that signs in to a server, with the flags that choose this command's user and state.
func (a *app) loginAdvice(s policy.Server) string {
	words, again := []string{"tollbar", "login", s.Name}, "this command again"
	if s.Name == "" {
		words = []string{"tollbar", "login", "--url", a.serverURL}
	}
	if a.policyFile != defaultPolicy {
		words = append(words, "--policy", a.policyFile)
	}
	if state := a.settings.Gate.State; state != "" {
		words, again = append(words, "--state", store.Describe(state)), "this command with that --state"
	}
	if a.settings.Gate.KeyDir != "" {
		words = append(words, "--key-dir", a.settings.Gate.KeyDir)
	}
	if a.caller.User != "" {
		words = append(words, "--user", a.caller.User)
	}
	for i, word := range words {
		words[i], _ = syntax.Quote(word, syntax.LangBash) // it fails only for a NUL, which no argument has
	}
	return fmt.Sprintf("run `%s`, and then %s", strings.Join(words, " "), again)
}
