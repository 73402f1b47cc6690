package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/oauthclient"
)

func (a *app) eraseCommand() *cobra.Command {
	var before time.Time
	var user, note string
	var yes, noVacuum bool
	cmd := &cobra.Command{
		Use:   "erase --before TIME | --user ID",
		Short: "Remove the bodies of old records, or all that is held on one user",
		Long: `Remove the bodies of old records, or all that the state holds on one user. On a terminal, erase
asks first unless you give --yes.`,
		Example: "  tollbar ledger erase --before 90d\n  tollbar ledger erase --user cust_402 --note 'request 1187'",
		Args:    takes(0, 0),
	}
	a.inspecting(cmd, func(op operation) (err error) {
		what := fmt.Sprintf("all that is held on the user %q", user)
		if before.IsZero() == (user == "") {
			return usageError(cmd, "give one of --before and --user")
		} else if user == "" {
			what = "the bodies of the records before " + before.Local().Format(time.DateTime+" MST")
		}
		if !yes && isTerminal(a.stdin) && !a.confirm("Erase "+what+" for good?") {
			return errNo
		}
		var erased admin.Erased
		if user == "" {
			erased, err = op.EraseBefore(op.ctx, before, note)
		} else {
			erased, err = a.eraseUser(op, user, note)
		}
		if erased.MissingArchives > 0 {
			a.warnf("tollbar: warning: nothing was erased from %s that could not be found, "+
				"and `tollbar ledger verify` says where they belong; put back any that still exist, and run this again",
				count(erased.MissingArchives, "archive"))
		}
		return errors.Join(err, a.finishErasure(op, erased, !noVacuum))
	})
	flags := cmd.Flags()
	flags.Var(timeFlag{&before}, "before",
		"erase the bodies of records from before this time or age, such as 2026-01-31 or 90d")
	flags.StringVar(&user, "user", "", "erase the records, sessions and approvals of the user with this `ID`")
	flags.StringVar(&note, "note", "", "a `TEXT` for the record of the erasure")
	flags.BoolVar(&noVacuum, "no-vacuum", false,
		"skip rewriting the state's file, so that decisions are not held up; erased text may then stay in the file")
	flags.BoolVarP(&yes, "yes", "y", false, "erase without asking")
	return withoutVariables(withAsFlag(cmd), "before", "user")
}

// eraseUser first ends the user's sign-ins to servers, since nothing could revoke those after the erasure.
func (a *app) eraseUser(op operation, user, note string) (admin.Erased, error) {
	out, failure := oauthclient.New(op.ring, a.log).EraseUser(op.ctx, user)
	if out.NotRevoked != nil {
		a.warnf("tollbar: warning: the user's tokens for servers are deleted, but not all are revoked: %v; "+
			"end the gate's access in their accounts there", out.NotRevoked)
	}
	erased, err := op.EraseUser(op.ctx, user, note)
	return erased, errors.Join(failure, err)
}

// finishErasure runs even if nothing was found, to complete an erasure that was interrupted.
func (a *app) finishErasure(op operation, e admin.Erased, vacuum bool) (err error) {
	switch {
	case a.json:
		err = a.printJSON(e)
	case e.Record == 0:
		a.printf("Found nothing to erase in %s.", op.location)
	default:
		a.printf("Erased the bodies of %s, %s, %s and the values of %s. "+
			"Record %d says so, and every limit keeps its total.",
			count(e.Bodies, "record"), count(e.Sessions, "session"), count(e.Approvals, "approval"), count(e.Counters,
				"counter"), e.Record)
	}
	if _, failure := a.checkpoint(op); failure != nil {
		err = errors.Join(err, fmt.Errorf("the erasure is not signed yet: %w", failure))
	}
	if vacuum {
		if failure := op.ring.Store.Vacuum(op.ctx); failure != nil {
			err = errors.Join(err,
				fmt.Errorf("erased text may still be in the state's file: %w; run the command again", failure))
		}
	}
	return err
}
