package policy

import (
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var toolKeys = yamldoc.Keys{
	"schema", "extra", "grants", "bind", "ask", "approvers", "format", "let", "rules", "limits", "marks", "permit",
	"trust", "sandbox", "pin", "effect", "targets", "returns", "quorum", "expiry", "show", "answer",
}

// readEntries reads the allowlist, and the checks that apply to every tool.
func (l *loader) readEntries(top map[string]*yamldoc.Node) {
	l.global = &entry{pattern: "*", fields: top}
	for i, f := range top["tools"].Pairs() {
		e := &entry{pattern: f.Name, order: i + 1, key: f.Key, fields: f.Value.Fields(toolKeys)}
		l.entries = append(l.entries, e)
		if glob.IsPattern(f.Name) {
			l.globs = append(l.globs, e)
		} else {
			l.exact[f.Name] = e
		}
	}
	l.readChecks(l.global)
	for _, e := range l.entries {
		l.readTool(e)
		l.readChecks(e)
	}
}

func (l *loader) readTool(e *entry) {
	e.schemas = l.readSchemas(e.fields["schema"])
	l.readSandbox(e)
	e.extra = e.fields["extra"].Choice("allow", "deny") == "allow"
	e.fields["pin"].Choice("serve")
	e.grants = readGrants(e.fields["grants"])
	e.format = e.fields["format"].Choice("json", "yaml", "python", "auto")
	l.readEffect(e)
	readAnswer(e)
	e.trust = site{
		l, expr.Names{Vars: expr.ResultVars}, []string{e.pattern}, &l.factReads,
	}.compileEach(e.fields["trust"])
	for _, f := range e.fields["bind"].Pairs() {
		value := l.expression(f.Value, expr.Names{Vars: expr.BindVars, Facts: l.FactKinds}, expr.Any)
		e.bind = append(e.bind, Binding{f.Name, value})
		e.reads = append(e.reads, argumentRead{expr.Use{Path: []string{f.Name}}, f.Key, []string{e.pattern}})
	}
}

// readAsk reads a tool's `ask: true`, which is a rule with no condition.
func (r checkReader) readAsk() {
	e := r.entry
	if !e.fields["ask"].Bool(false) {
		for _, key := range askingKeys {
			if n := e.fields[key]; n != nil {
				n.Fail("a tool's `%s` can only go with `ask: true`; for a rule or a limit, put it on that", key)
			}
		}
		return
	}
	rule := &Rule{Check: Check{
		Name: "ask", ID: e.pattern + "/ask", Else: event.Ask, File: e.fields["ask"].File(),
		Line:    e.fields["ask"].Line(),
		Message: "Every call of this tool needs approval.", Asking: r.readAsking(e.fields, e),
	}}
	e.rules, r.Rules = append(e.rules, rule), append(r.Rules, rule)
	r.taken["ask"] = true
}

func (l *loader) readChecks(e *entry) {
	at := site{l, expr.Names{Vars: expr.CallVars, Facts: l.FactKinds}, []string{e.pattern}, &e.reads}
	// An entry sees the values of every entry that applies wherever it does.
	for _, outer := range l.applying(e) {
		for _, f := range outer.fields["let"].Pairs() {
			at.names.Lets = append(at.names.Lets, f.Name)
		}
	}
	e.lets = map[string]*expr.Expr{}
	for _, f := range e.fields["let"].Pairs() {
		checkIdentifier(f)
		if expr.Reserved(f.Name) || f.Name == "vars" && len(l.data.Values) > 0 {
			f.Key.Fail("`%s` already has a meaning in expressions; choose another name", f.Name)
		}
		e.lets[f.Name] = at.compile(f.Value, expr.Any)
	}
	checks := checkReader{at, e, map[string]bool{}}
	if e != l.global {
		checks.readAsk()
	}
	for i, n := range e.fields["rules"].List() {
		rule := checks.rule(n, i+1)
		e.rules, l.Rules = append(e.rules, rule), append(l.Rules, rule)
	}
	for _, n := range e.fields["limits"].List() {
		limit := checks.limit(n)
		e.limits, l.Limits = append(e.limits, limit), append(l.Limits, limit)
	}
	e.marks = checks.marks()
	e.permit = readPermit(at, e.fields["permit"])
}

// applying returns the top of the policy and the entries that cover all of e.
func (l *loader) applying(e *entry) []*entry {
	if e == l.global {
		return []*entry{e}
	}
	return l.matching(e.pattern)
}

// matching returns the top of the policy, then each entry that matches a name.
func (p *Policy) matching(name string) []*entry {
	found, spellings := []*entry{p.global}, p.spellings(name)
	for _, e := range p.globs {
		if slices.ContainsFunc(spellings, func(name string) bool { return glob.Match(e.pattern, name) }) {
			found = append(found, e)
		}
	}
	for _, name := range spellings {
		if e := p.exact[name]; e != nil {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b *entry) int { return a.order - b.order })
	return found
}

// allEntries returns the top of the policy, then the entries in file order.
func (l *loader) allEntries() []*entry { return append([]*entry{l.global}, l.entries...) }
