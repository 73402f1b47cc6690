package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/glob"
)

const maxTools = 100

type toolsPage struct {
	Changes     []pinChange // the first few
	MoreChanges int
	Accepted    *ledger.Record // of the pin that led here
	Servers     []serverTools
	Query       string
	Total       int // of the tools that match it
	Pruned      int64
	More        string // a link
}

// serverTools is the tools of one of the policy's servers. The name "" has all others.
type serverTools struct {
	Name  string
	Tools []*toolRow
}

// toolRow is what the policy in force says of a tool, and how it has been used.
type toolRow struct {
	*policy.Tool
	Name       string
	Definition *tooldef.Definition // nil if none is pinned
	Standing   standing
	IsWaiting  bool // a definition of it waits for review
	AlwaysAsks bool
	// IsClassedByCall says that the coding preset works out its class from each call.
	IsClassedByCall bool

	Calls []tally
	Last  *ledger.Record // its latest call
}

// standing says whether the policy lets a tool be called.
type standing struct {
	Label, Tone string
	Why         string
}

func (c *console) tools(w http.ResponseWriter, r *web.Request) error {
	inForce, p := c.Gate.Current().Policy, toolsPage{Query: strings.TrimSpace(r.FormValue("q"))}
	pins, err := c.Operator(r).Pins(r.Context())
	if err != nil {
		return err
	}
	search, err := ledger.NewSearch(r.Context(), c.View(r))
	if err != nil {
		return err
	}
	calls, err := search.Find(ledger.Filter{Type: string(event.Call)})
	if err != nil {
		return err
	}
	called, err := calls.LastBy(ledger.ByTool)
	if err != nil {
		return err
	}
	waiting, definitions := changesUnder(inForce, pins), definitionsUnder(inForce, pins)
	names := toolNames(inForce, definitions, waiting, called)
	names = slices.DeleteFunc(names, func(name string) bool { return !p.matches(name) })
	p.Total, p.Pruned = len(names), search.Pruned
	from := min(int(numberIn(r.FormValue("from"))), len(names))
	to := min(from+maxTools, len(names))
	if to < len(names) {
		p.More = with(r.URL, "from", to)
	}
	var rows []*toolRow
	for _, name := range names[from:to] {
		row := newToolRow(inForce, name, definitions[name], waiting)
		rows = append(rows, row)
		p.add(inForce.ServerOf(name), row)
	}
	if err := addUse(search, calls, called, rows); err != nil {
		return err
	}
	p.addChanges(inForce, waiting)
	if p.Accepted, err = acceptedIn(search, r); err != nil {
		return err
	}
	return c.show(w, r, "tools", p)
}

func (p *toolsPage) matches(tool string) bool {
	return strings.Contains(strings.ToLower(tool), strings.ToLower(p.Query))
}

// add puts a row under its server. The rows must come in order of server.
func (p *toolsPage) add(server string, row *toolRow) {
	if len(p.Servers) == 0 || p.Servers[len(p.Servers)-1].Name != server {
		p.Servers = append(p.Servers, serverTools{Name: server})
	}
	last := &p.Servers[len(p.Servers)-1]
	last.Tools = append(last.Tools, row)
}

// definitionsUnder returns a pinned definition of each tool that has one. That for every agent goes before an agent's.
func definitionsUnder(p *policy.Policy, pins control.Pins) tooldef.Set {
	all := tooldef.Set{}
	if p.DefinitionsFile == "" {
		for _, agent := range slices.Sorted(maps.Keys(pins.Agents)) {
			maps.Copy(all, pins.Agents[agent])
		}
		maps.Copy(all, pins.Shared)
	}
	maps.Copy(all, p.Definitions)
	for _, name := range p.SandboxTools() {
		all[name] = p.Sandbox(name).Definition
	}
	return all
}

// toolNames returns each tool that the policy names, or that is pinned, waits or was called. They are in order of
// server, and those of no server come last.
func toolNames(
	p *policy.Policy, definitions tooldef.Set, waiting []control.PinChange, called map[string]int64,
) []string {
	names := slices.DeleteFunc(p.Patterns(), glob.IsPattern)
	names = slices.AppendSeq(names, maps.Keys(definitions))
	for _, change := range waiting {
		names = append(names, change.Offered.Name)
	}
	for name := range called {
		if p.Lists(name) { // a model can make up any number of others
			names = append(names, name)
		}
	}
	const afterEveryServer = "\U0010FFFF"
	slices.SortFunc(names, func(a, b string) int {
		byServer := cmp.Compare(cmp.Or(p.ServerOf(a), afterEveryServer), cmp.Or(p.ServerOf(b), afterEveryServer))
		return cmp.Or(byServer, cmp.Compare(a, b))
	})
	return slices.Compact(names)
}

func newToolRow(p *policy.Policy, name string, d *tooldef.Definition, waiting []control.PinChange) *toolRow {
	row := &toolRow{Tool: p.Tool(name, d), Name: name, Definition: d}
	row.IsWaiting = slices.ContainsFunc(waiting, func(c control.PinChange) bool { return c.Offered.Name == name })
	row.IsClassedByCall = p.Classifies(name) && row.Effect == ""
	row.AlwaysAsks = slices.ContainsFunc(row.Rules, func(rule *policy.Rule) bool {
		isAlways := rule.When == nil && rule.Require == nil && !rule.IsOutside()
		return isAlways && rule.Else == event.Ask
	})
	row.Standing = standingOf(row.Tool, d)
	return row
}

func standingOf(t *policy.Tool, d *tooldef.Definition) standing {
	problem := cmp.Or(t.Unusable, t.Mistake)
	switch {
	case !t.Listed:
		return standing{"not allowed", "plain", "the policy does not list it"}
	case t.Unusable != nil && d == nil:
		return standing{"no definition", "plain", "until one is pinned, only a host's hook can call it"}
	case problem != nil:
		return standing{"disabled", "deny", problem.Error()}
	}
	return standing{Label: "allowed", Tone: "allow"}
}

// addUse gives each row its counts and its latest call. Called has that call's number, by tool.
func addUse(search *ledger.Search, calls ledger.Set, called map[string]int64, rows []*toolRow) error {
	counts := map[event.Verdict]map[string]int64{}
	for _, t := range verdicts {
		decided, err := calls.Where(ledger.Filter{Decision: string(t.Verdict)})
		if err == nil {
			counts[t.Verdict], err = decided.CountBy(ledger.ByTool)
		}
		if err != nil {
			return err
		}
	}
	byLatest := map[int64]*toolRow{}
	for _, row := range rows {
		last, wasCalled := called[row.Name]
		if !wasCalled {
			continue
		}
		byLatest[last] = row
		for _, t := range verdicts {
			t.Count = counts[t.Verdict][row.Name]
			t.Link = decisionsAt(url.Values{"tool": {row.Name}, "decision": {string(t.Verdict)}}).String()
			row.Calls = append(row.Calls, t)
		}
	}
	latest, _, err := search.Of(slices.Collect(maps.Keys(byLatest))...).Records()
	for _, record := range latest {
		byLatest[record.Number].Last = record
	}
	return err
}
