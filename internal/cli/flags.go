package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// timeFlag is a flag for a moment, or how long ago it was.
type timeFlag struct{ *time.Time }

func (timeFlag) Type() string   { return "TIME" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) (err error) {
	if *f.Time, err = replay.ParseTimeOrAge(text, time.Now()); err != nil {
		return fmt.Errorf("%w, or an age such as 12h or 90d", err)
	}
	return nil
}

// lengthFlag is a flag for a length of time as a policy writes it, within bounds.
type lengthFlag struct {
	value       *time.Duration
	least, most time.Duration
}

const year = 365 * 24 * time.Hour

func (lengthFlag) Type() string { return "TIME" }

func (f lengthFlag) String() string {
	if *f.value == 0 {
		return ""
	}
	return hint.Duration(*f.value)
}

func (f lengthFlag) Set(text string) (err error) {
	if *f.value, err = yamldoc.ParseDuration(text); err != nil {
		return errors.New("write a length of time such as 30s, 15m or 90d")
	} else if *f.value < f.least || *f.value > f.most {
		return fmt.Errorf("it must be from %s to %s", hint.Duration(f.least), hint.Duration(f.most))
	}
	return nil
}

func (a *app) withWaitFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(lengthFlag{&a.wait, 0, gate.MaxWait}, "wait",
		"hold a call that needs approval for up to this long, until a person answers")
	return cmd
}

// flagsFromEnvironment sets each flag that was not given from its variable.
func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "TOLLBAR_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value := os.Getenv(name)
		if f.Changed || value == "" || f.Name == "help" || f.Name == "version" || f.Annotations[typedOnly] != nil {
			return
		}
		if bad := f.Value.Set(value); bad != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, bad))
		}
	})
	return err
}

const typedOnly = "typed only"

// withoutVariables keeps flags from being set by their variables. It is for those that say whom to act on:
// TOLLBAR_USER, set for the sake of another command, must not choose whom to erase or freeze.
func withoutVariables(cmd *cobra.Command, names ...string) *cobra.Command {
	for _, name := range names {
		cmd.Flags().Lookup(name).Annotations = map[string][]string{typedOnly: {}}
	}
	return cmd
}

func (a *app) withCallerFlags(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&a.caller.Agent, "agent", "", "the acting agent's `NAME`")
	flags.StringVar(&a.caller.User, "user", "", "the `ID` of the user that the agent acts for")
	flags.StringSliceVar(&a.caller.Grants, "grant", nil, "a `GRANT` that the caller has (repeatable)")
	flags.StringVar(&a.session, "session", "", "the session's `ID` (default: a new one)")
	return cmd
}

func (a *app) withJSONFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON lines")
	return cmd
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
