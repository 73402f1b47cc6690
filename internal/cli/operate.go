package cli

import (
	"cmp"
	"context"
	"fmt"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/store"
)

// operation is a command's work on the state.
type operation struct {
	gate.Operator
	ctx      context.Context
	location string
	args     []string
}

// operating makes cmd act on the state as an administrator.
func (a *app) operating(cmd *cobra.Command, run func(operation) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		location, err := a.stateLocation()
		if err != nil {
			return err
		}
		s, err := store.Open(cmd.Context(), location, time.Now)
		if err != nil {
			return err
		}
		defer s.Close() // every commit is already durable
		name := ""
		if as := cmd.Flags().Lookup("as"); as != nil {
			name = as.Value.String()
		}
		return run(operation{gate.Operator{Store: s, Name: cmp.Or(name, systemUser())}, cmd.Context(), location, args})
	}
	return a.withJSONFlag(cmd)
}

// stateLocation reads the policy only if it must, so that with --state an
// operator can act while the policy is broken.
func (a *app) stateLocation() (string, error) {
	if a.settings.Gate.State != "" {
		return store.Locate(a.settings.Gate.State, "")
	}
	p, err := policy.Load(a.policyFile, policy.Options{SkipDefinitions: true})
	if err != nil {
		return "", fmt.Errorf("%w\nthe policy's name says where the state is, unless you give --state", err)
	}
	return store.Locate("", p.Name)
}

func withAsFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("as", "", "the `NAME` to record (default: your login)")
	return cmd
}

func systemUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "administrator"
}
