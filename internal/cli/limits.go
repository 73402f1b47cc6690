package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func (a *app) limitsCommand() *cobra.Command {
	var record int64
	release := a.operating(&cobra.Command{Use: "release ID", Short: "Give back a counter's charges", Args: takes(1, 1)},
		func(op operation) error { return a.releaseLimit(op, record) })
	release.Flags().Int64Var(&record, "record", 0, "give back only the call with this record `NUMBER`")
	var search string
	var fullest uint32
	list := a.operating(&cobra.Command{Use: "list", Short: "Show how much of each limit is used", Args: takes(0, 0)},
		func(op operation) error { return a.listLimits(op, search, int(fullest)) })
	list.Flags().StringVar(&search, "search", "", "only counters whose key or limit has these `WORDS`, fullest first")
	list.Flags().Uint32Var(&fullest, "fullest", 0, "only the `N` fullest counters")
	return group("limits", "See and correct the counters of limits",
		`Counters are shown against the limits of the policy. With --state alone, that is the policy that
a gate last loaded.`,
		list, withAsFlag(release))
}

// limitsInForce goes by the policy if the command names one that loads, and otherwise by the one that a gate last
// loaded. That is also the one that a running gate keeps while its file is broken.
func (a *app) limitsInForce(op operation) (limit.InForce, error) {
	var p *policy.Policy
	if a.namesPolicy() {
		if named, err := policy.Load(a.policyFile, policy.Options{SkipDefinitions: true}); err == nil {
			p = named
		}
	}
	return gate.LimitsOn(op.view(), p)
}

func (a *app) listLimits(op operation, search string, fullest int) error {
	inForce, err := a.limitsInForce(op)
	if err != nil {
		return err
	}
	if search == "" && fullest == 0 {
		counters, err := limit.List(op.view(), inForce)
		return counterTable.list(a, counters, err, "Nothing has been charged in %s.", op.location)
	}
	counters, _, err := limit.Fullest(op.view(), inForce,
		limit.Query{Search: search, Count: cmp.Or(fullest, math.MaxInt32-1)})
	return counterTable.list(a, counters, err, "No counter matches in %s.", op.location)
}

var counterTable = table[limit.Counter]{
	header: []string{"ID", "LIMIT", "USED", "MAX", "WINDOW", "PER"},
	row: func(c limit.Counter) []string {
		per := string(strictjson.Encode(c.Per))
		if c.Erased {
			per = "[(erased)]"
		}
		most := cmp.Or(c.Max.String(), "(unknown)")
		if c.Removed {
			most = "(removed)"
		}
		return []string{c.ID, c.Limit, c.Used.String(), most, cmp.Or(c.Window, "-"), cmp.Or(per[1:len(per)-1], "-")}
	},
}

// releaseLimit gives back the charges of a counter.
// It takes the counter's ID, or the name of a limit that has only one.
func (a *app) releaseLimit(op operation, record int64) error {
	name := op.args[0]
	inForce, err := a.limitsInForce(op)
	if err != nil {
		return err
	}
	find := func() ([]limit.Counter, error) {
		counters, err := limit.List(op.view(), inForce)
		return slices.DeleteFunc(counters, func(c limit.Counter) bool {
			return c.ID != name && c.Limit != name && !strings.HasSuffix(c.Limit, "/"+name)
		}), err
	}
	counters, err := find()
	if err != nil {
		return err
	}
	if len(counters) != 1 {
		return store.Refusal(fmt.Sprintf("%q matches %s; give one ID from `tollbar limits list`",
			name, count(len(counters), "counter")))
	}
	if err := op.Release(op.ctx, counters[0], record); err != nil {
		return err
	}
	if counters, err = find(); err != nil {
		return err
	}
	return counterTable.print(a, counters...)
}
