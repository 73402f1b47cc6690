package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/hint"
	"github.com/tollbar/tollbar/internal/replay"
	"github.com/tollbar/tollbar/internal/yamldoc"
)

// timeFlag takes a moment, or how long ago it was.
type timeFlag struct{ *time.Time }

func (timeFlag) Type() string   { return "TIME" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) (err error) {
	if ago, err := yamldoc.ParseDuration(text); err == nil && ago > 0 {
		*f.Time = time.Now().Add(-ago)
		return nil
	}
	if *f.Time, err = replay.ParseTime(text); err != nil {
		return fmt.Errorf("%w, or an age such as 12h or 90d", err)
	}
	return nil
}

// lengthFlag takes a length of time as a policy writes it, within bounds.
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
	cmd.Flags().Var(lengthFlag{&a.wait, 0, gate.MaxWait}, "wait", "hold a call that asks for this long, and decide it again once a person answers")
	return cmd
}
