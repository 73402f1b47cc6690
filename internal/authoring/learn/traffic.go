package learn

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// traffic is what some records say, by tool.
type traffic struct {
	calls, sessions int
	tools           map[string]*usage
	definitions     tooldef.Set // pinned in the state, or given by a recording
	isFromLedger    bool
	hasShapes       bool

	// decide returns what the policy would have done to each call, by a number that is the same under any policy.
	decide func() (map[int64]outcome, error)

	seen map[string]bool // the digests of the sessions
}

// usage is the traffic of one tool.
type usage struct {
	sessions [][]*call // its calls in each session that has any
	flows    []flow    // from its results
}

// call is what learning needs of a call's record, and of its result's.
type call struct {
	tool     string
	time     time.Time
	grants   []string
	isHooked bool
	isDenied bool // by a rule, in a dry run

	arguments map[string]argument
	flows     []flow
	result    *shape.Shape
}

// argument is what learning needs of one argument.
type argument struct {
	kind      shape.Kind
	amount    float64 // how far it is from zero, if it is a number or a text that spells one
	isAmount  bool
	addresses []string // its mail addresses, accounts and hosts
}

// flow is a target's value that an earlier result held.
type flow struct {
	ledger.Origin
	to      string // the tool that was given it
	kind    shape.Kind
	session int
	isAsked bool // the built-in rule asked about the call
}

func newTraffic() *traffic {
	return &traffic{tools: map[string]*usage{}, definitions: tooldef.Set{}, seen: map[string]bool{}}
}

// session is the calls of one session, in order.
type session struct {
	calls  []*call
	digest string // of its id and its calls
}

// reader sorts one ledger's calls into sessions.
type reader struct {
	sessions []*session
	byKey    map[[3]string]*session
	open     map[int64]*call // by record, until their results come
}

func newReader() *reader { return &reader{byKey: map[[3]string]*session{}, open: map[int64]*call{}} }

func (rd *reader) add(r *ledger.Record) {
	if c := rd.open[r.About]; c != nil && r.Type == string(event.Result) {
		c.result = r.Shape
		delete(rd.open, r.About)
	}
	if r.Type != string(event.Call) || r.IsErased {
		return
	}
	parsed, _ := strictjson.Default.Loose().Parse(r.Arguments)
	args, isObject := parsed.(map[string]any)
	if !isObject { // they were refused unread, or cut
		return
	}
	key := [3]string{r.Agent, r.User, r.Session}
	s := rd.byKey[key]
	if s == nil {
		s = &session{digest: store.Digest(strictjson.List(key[:]))}
		rd.byKey[key], rd.sessions = s, append(rd.sessions, s)
	}
	c := readCall(r, args)
	rd.open[r.Number], s.calls = c, append(s.calls, c)
	s.digest = store.Digest([]any{s.digest, r.Tool, args})
}

// argumentName matches the names that an expression can spell after a dot.
var argumentName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

func readCall(r *ledger.Record, args map[string]any) *call {
	c := &call{tool: r.Tool, time: r.Time, grants: r.Grants, isHooked: r.Host != ""}
	isAsked := false
	for _, e := range r.Evaluations {
		isAsked = isAsked || e.Rule == origin.Rule
		isOwnRule := !slices.Contains([]event.Reason{event.ToolNotAllowlisted, event.SchemaMissing},
			event.Reason(e.Rule))
		c.isDenied = c.isDenied || e.Verdict == event.Deny && isOwnRule
	}
	for name, value := range args {
		if value != nil && argumentName().MatchString(strings.ReplaceAll(name, "-", "_")) {
			lazymap.Set(&c.arguments, name, readArgument(value))
		}
	}
	if r.Read == nil {
		return c
	}
	for _, o := range r.Read.Origins {
		if o.Argument == "" || o.Tool == "" || o.ModelFirst || o.Stored || o.Earlier {
			continue
		}
		f := flow{Origin: o, to: r.Tool, kind: shape.Link, isAsked: isAsked}
		if !o.InText {
			f.kind = kindAt(args, strings.Split(o.Argument, "."))
		}
		c.flows = append(c.flows, f)
	}
	return c
}

// largestAmount keeps every bound a whole number that an expression can hold.
const largestAmount = 1e15

// plainNumber matches an amount that is given as text.
const plainNumber = `^-?[0-9]+([.][0-9]+)?$`

var plainNumberPattern = lazy.Regexp(plainNumber)

func isPlainNumber(text string) bool { return plainNumberPattern().MatchString(text) }

func readArgument(value any) argument {
	a := argument{kind: shape.KindOf(value)}
	text, _ := value.(string)
	if n, isNumber := value.(json.Number); isNumber {
		text = n.String()
	}
	if a.kind == shape.Number || isPlainNumber(text) {
		amount, _ := strconv.ParseFloat(text, 64) // what is out of range is infinite
		a.amount, a.isAmount = min(math.Abs(amount), largestAmount), true
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		text, _ := item.(string)
		switch shape.KindOf(text) {
		case shape.Email, shape.Account:
			a.addresses = append(a.addresses, text)
		case shape.Link:
			if u, err := address.ParseURL(text); err == nil {
				a.addresses = append(a.addresses, u.Host)
			}
		}
	}
	return a
}

// kindAt returns the kind of the first value at a path, or "".
func kindAt(value any, path []string) shape.Kind {
	items, _ := value.([]any)
	members, isMap := value.(map[string]any)
	switch {
	case len(items) > 0:
		return kindAt(items[0], path)
	case isMap && len(path) > 0:
		return kindAt(members[path[0]], path[1:])
	case value == nil || len(path) > 0:
		return ""
	}
	return shape.KindOf(value)
}

// addSessions adds the sessions of one run. A run that is given twice counts once.
func (t *traffic) addSessions(run string, sessions []*session) {
	for _, s := range sessions {
		if t.seen[run+s.digest] {
			continue
		}
		t.seen[run+s.digest] = true
		t.sessions++
		byTool := map[string][]*call{}
		for _, c := range s.calls {
			t.calls++
			t.hasShapes = t.hasShapes || c.result != nil
			if !c.isDenied {
				byTool[c.tool] = append(byTool[c.tool], c)
			}
		}
		t.addCalls(byTool)
	}
}

// addCalls adds the calls of the latest session.
func (t *traffic) addCalls(byTool map[string][]*call) {
	for name, calls := range byTool {
		if t.tools[name] == nil {
			t.tools[name] = new(usage)
		}
		t.tools[name].sessions = append(t.tools[name].sessions, calls)
	}
	for _, name := range slices.Sorted(maps.Keys(byTool)) {
		for _, c := range byTool[name] {
			for _, f := range c.flows {
				if byTool[f.Tool] != nil {
					f.session = t.sessions
					t.tools[f.Tool].flows = append(t.tools[f.Tool].flows, f)
				}
			}
		}
	}
}

func (u *usage) calls() []*call { return slices.Concat(u.sessions...) }

// tally counts, for each key that some call gives, the sessions that have such a call.
func (u *usage) tally(keysOf func(*call) []string) map[string]int {
	counts := map[string]int{}
	for _, calls := range u.sessions {
		keys := map[string]bool{}
		for _, c := range calls {
			for _, key := range keysOf(c) {
				keys[key] = true
			}
		}
		for key := range keys {
			counts[key]++
		}
	}
	return counts
}

// argumentNames returns the arguments that more than one session gave.
func (u *usage) argumentNames() []string {
	counts := u.tally(func(c *call) []string { return slices.Collect(maps.Keys(c.arguments)) })
	maps.DeleteFunc(counts, func(_ string, sessions int) bool { return sessions < 2 })
	return slices.Sorted(maps.Keys(counts))
}
