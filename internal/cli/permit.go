package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/permits/dbguard"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

func (a *app) permitCommand() *cobra.Command {
	return group("permit", "Check permits, and make a database require them",
		`A permit is a signed token which proves that the gate allowed one call. See docs/permits.md.`,
		a.permitVerifyCommand(), a.permitSQLCommand(), a.auditCommand())
}

func (a *app) permitVerifyCommand() *cobra.Command {
	var jwks, tool, arguments string
	cmd := &cobra.Command{
		Use:   "verify --jwks FILE --tool NAME TOKEN",
		Short: "Check a permit's signature, tool and expiry, and print its claims",
		Long: "Check a permit's signature, tool and expiry, and print its claims. It does not spend the permit.\n\n" +
			"A TOKEN of - is read from standard input.",
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if jwks == "" || tool == "" {
				return usageError(cmd, "--jwks and --tool are needed")
			}
			claims, err := a.openPermit(jwks, args[0])
			if err != nil {
				return err
			}
			err = claims.CheckUse(tool, time.Now())
			if err == nil && (arguments != "" || cmd.Flags().Changed("arguments")) {
				err = claims.CheckArguments([]byte(arguments))
			}
			if err != nil {
				return refusedPermit(err)
			}
			return a.printJSON(struct {
				ID string `json:"id"`
				*permits.Claims
			}{claims.ID, claims})
		},
	}
	cmd.Flags().StringVar(&jwks, "jwks", "", "a `FILE` from tollbar keys jwks")
	cmd.Flags().StringVar(&tool, "tool", "", "the `NAME` of the tool that it must be for")
	cmd.Flags().StringVar(&arguments, "arguments", "", "the `JSON` arguments that it must be for")
	return a.withJSONFlag(cmd)
}

func refusedPermit(why error) error { return store.Refusal("the permit is refused: " + why.Error()) }

func (a *app) openPermit(jwks, token string) (*permits.Claims, error) {
	text, err := textfile.Read(jwks)
	if err != nil {
		return nil, err
	}
	set, err := permits.ParseJWKS(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", jwks, err)
	}
	if token == "-" {
		if text, err = io.ReadAll(io.LimitReader(textfile.Decode(a.stdin), textfile.MaxSize)); err != nil {
			return nil, err
		}
		token = string(text)
	}
	claims, err := set.Open(strings.Trim(token, " \t\r\n\""+textfile.BOM))
	if err != nil {
		return nil, refusedPermit(err)
	}
	return claims, nil
}

func (a *app) permitSQLCommand() *cobra.Command {
	var keysOnly bool
	cmd := &cobra.Command{
		Use:   "sql",
		Short: "Print the guard that makes PostgreSQL refuse a write without a permit",
		Long: `Print the SQL that makes PostgreSQL refuse a write without a permit. Installing it needs a
superuser, plpython3u, and Python's cryptography package on the server. Where those are not
available, as on a managed PostgreSQL, use the Go package "permit" instead.`,
		Example: "  tollbar permit sql | psql -v ON_ERROR_STOP=1 shop",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var tables []*policy.Permit
			if !keysOnly {
				if tables, err = a.permitTables(); err != nil {
					return err
				}
			}
			return a.operate(cmd, nil, func(op operation) error {
				all, err := keys.List(op.view())
				if err != nil {
					return err
				}
				script := dbguard.Keys(all)
				if !keysOnly {
					script = dbguard.Install(tables, all)
				}
				_, err = fmt.Fprint(a.stdout, script)
				return cmp.Or(err, a.warnIfNoAgentKey(op))
			})
		},
	}
	cmd.Flags().BoolVar(&keysOnly, "keys-only", false, "print only the keys, after one was added, rotated or revoked")
	return cmd
}

func (a *app) permitTables() ([]*policy.Permit, error) {
	p, err := a.loadPolicy()
	if err != nil {
		return nil, err
	}
	if len(p.Permits) == 0 {
		return nil, errors.New("no tool in " + a.policyFile + " has a `permit` with a `table`; add one")
	}
	return p.Permits, nil
}
