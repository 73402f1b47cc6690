package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
)

// operation is a command's work on the state.
type operation struct {
	admin.Operator
	ring     *keys.Ring
	ctx      context.Context
	location string
	args     []string
	isNew    bool // this command has made the state
}

func (op operation) view() store.View { return op.ring.Store.View(op.ctx) }

// operating makes cmd act on the state as an administrator.
func (a *app) operating(cmd *cobra.Command, run func(operation) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.operate(cmd, args, run) }
	return a.withJSONFlag(cmd)
}

// inspecting makes cmd act on a state that must exist, for a command that means nothing on a new one.
func (a *app) inspecting(cmd *cobra.Command, run func(operation) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.inspect(cmd, args, run) }
	return a.withJSONFlag(cmd)
}

var errNoState = errors.New("there is no ledger")

// inspect runs an operation on the state, which must exist.
func (a *app) inspect(cmd *cobra.Command, args []string, run func(operation) error) error {
	location, err := a.stateLocation()
	if err != nil {
		return err
	}
	if !store.Exists(location) {
		return fmt.Errorf("%w in %s; give the gate's --state or --policy", errNoState, location)
	}
	return a.operate(cmd, args, run)
}

func (a *app) operate(cmd *cobra.Command, args []string, run func(operation) error) error {
	location, err := a.stateLocation()
	if err != nil {
		return err
	}
	isNew := !store.Exists(location)
	ring, err := a.settings.Gate.OpenState(cmd.Context(), location)
	if err != nil {
		return err
	}
	defer ring.Store.Close() // every commit is already durable
	defer ring.Close()
	name := ""
	if as := cmd.Flags().Lookup("as"); as != nil {
		name = as.Value.String()
	}
	return run(operation{
		admin.On(ring, cmp.Or(name, systemUser())), ring, cmd.Context(), store.Describe(location), args, isNew,
	})
}

// namesPolicy reports whether the policy is known to be the state's. With --state alone, the one in this folder may be
// another state's.
func (a *app) namesPolicy() bool {
	return a.settings.Gate.State == "" || a.policyFile != defaultPolicy || a.policyFlag.Changed
}

// stateLocation returns where the state is. It reads the policy only if it must, so that with --state an operator can
// act while the policy is broken.
func (a *app) stateLocation() (string, error) {
	if a.settings.Gate.State != "" {
		return store.Locate(a.settings.Gate.State, "")
	}
	p, err := a.loadPolicySettings()
	if err != nil {
		return "", fmt.Errorf("%w\nthe policy's name says where the state is, unless you give --state", err)
	}
	return store.Locate("", p.Name)
}

func withAsFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("as", "", "the `NAME` to record as having done this (default: your login)")
	return cmd
}

func systemUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "administrator"
}
