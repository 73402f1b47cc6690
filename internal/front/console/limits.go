package console

import (
	"cmp"
	"math"
	"net/http"
	"slices"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/limit"
)

const maxMeters = 60

type limitsPage struct {
	Query   limit.Query
	Counter string   // the one that a record links to
	Limits  []string // the ids of those in force
	Groups  []limitGroup
	More    string // a link
}

// limitGroup is the counters of one limit that are on a page, fullest first.
type limitGroup struct {
	limit.Counter // the first, for what they share
	Source        string
	Meters        []limit.Counter
}

func (c *console) limits(w http.ResponseWriter, r *web.Request) error {
	inForce, err := c.Gate.LimitsInForce(r.Context())
	if err != nil {
		return err
	}
	p := limitsPage{Counter: r.FormValue("counter"), Query: limit.Query{
		Limit: r.FormValue("limit"), Search: r.FormValue("q"), Count: maxMeters,
		Offset: int(min(max(numberIn(r.FormValue("skip")), 0), math.MaxInt32/2)),
	}}
	sources := map[string]string{}
	for _, terms := range inForce {
		p.Limits = append(p.Limits, terms.ID)
		sources[terms.ID] = describeTerms(terms)
	}
	slices.Sort(p.Limits)
	counters, hasMore, err := c.chosenCounters(r, inForce, p)
	if err != nil {
		return err
	}
	if hasMore {
		p.More = with(r.URL, "skip", p.Query.Offset+maxMeters)
	}
	for _, counter := range counters {
		isIts := func(g limitGroup) bool {
			return g.Limit == counter.Limit && g.Removed == counter.Removed && g.Window == counter.Window
		}
		i := slices.IndexFunc(p.Groups, isIts)
		if i < 0 {
			i = len(p.Groups)
			p.Groups = append(p.Groups, limitGroup{Counter: counter, Source: sources[counter.Limit]})
		}
		p.Groups[i].Meters = append(p.Groups[i].Meters, counter)
	}
	return c.show(w, r, "limits", p)
}

func (c *console) chosenCounters(r *web.Request, inForce limit.InForce, p limitsPage) ([]limit.Counter, bool, error) {
	if p.Counter == "" {
		return limit.Fullest(c.View(r), inForce, p.Query)
	}
	counter, found, err := limit.Find(c.View(r), inForce, p.Counter)
	if !found {
		return nil, false, err
	}
	return []limit.Counter{counter}, false, err
}

// describeTerms says what a limit adds up, and to how much.
func describeTerms(terms limit.Terms) string {
	most := cmp.Or(terms.Max.String(), terms.Limit.Max.Source)
	if terms.Limit.Sum == nil {
		return "calls ≤ " + most
	}
	return "sum of " + terms.Limit.Sum.Source + " ≤ " + most
}
