package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var factKeys = yamldoc.Keys{
	"from", "file", "http", "sql", "each", "key", "value", "max_age", "headers", "database", "timeout",
}

// factSettings holds the keys that go with each source.
var factSettings = map[string][]string{
	"from": {"each", "key", "value", "max_age"},
	"file": {"key"},
	"http": {"headers", "timeout"},
	"sql":  {"database", "timeout"},
}

var identifier = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

func checkIdentifier(f yamldoc.Field) {
	if !identifier().MatchString(f.Name) {
		f.Key.Fail("expressions use this name, so write it with letters, digits and underscores only")
	}
}

func (l *loader) readFacts(n *yamldoc.Node) {
	l.Facts, l.FactKinds = map[string]*Fact{}, map[string]expr.Fact{}
	for _, f := range n.Pairs() {
		checkIdentifier(f)
		fact := &Fact{Name: f.Name}
		l.Facts[f.Name], l.FactKinds[f.Name] = fact, l.readFact(fact, f)
	}
}

func (l *loader) readFact(fact *Fact, f yamldoc.Field) expr.Fact {
	fields := f.Value.Fields(factKeys)
	var sources []string
	for key := range fields {
		if factSettings[key] != nil {
			sources = append(sources, key)
		}
	}
	if len(sources) != 1 {
		f.Key.Fail("a fact needs exactly one of `from`, `file`, `http` and `sql`")
		return expr.Fact{}
	}
	kind := sources[0]
	for key, value := range fields {
		if key != kind && !slices.Contains(factSettings[kind], key) {
			value.Fail("`%s` does not apply to a `%s` fact; remove it", key, kind)
		}
	}
	fact.Timeout = fields["timeout"].Duration(5 * time.Second)
	switch kind {
	case "from":
		l.readSessionFact(fact, fields)
		return expr.Fact{Keyed: len(fact.Key) > 0}
	case "file":
		return l.readFileFact(fact, fields)
	case "http":
		fact.URL, fact.Headers = fields["http"].Text(), readTextMap(fields["headers"])
		if err := settings.CheckURL(fact.URL); err != nil && fact.URL != "" {
			fields["http"].Fail("%v", err)
		}
		return expr.Fact{Keyed: strings.Contains(fact.URL, settings.KeyMark)}
	}
	fact.Query, fact.Database = fields["sql"].Text(), fields["database"].Text()
	if fields["database"] == nil {
		f.Key.Fail("a `sql` fact needs a `database`: a postgres:// URL or the path of a SQLite file")
	}
	if !settings.HasKey(fact.Query) &&
		(strings.Contains(fact.Query, settings.KeyMark) || strings.Contains(fact.Query, "= ?")) {
		fields["sql"].Fail("write $1 where the key goes")
	}
	return expr.Fact{Keyed: settings.HasKey(fact.Query), Rows: true}
}

func (l *loader) readSessionFact(fact *Fact, fields map[string]*yamldoc.Node) {
	fact.From = l.toolPatterns(fields["from"])
	fact.MaxAge = fields["max_age"].Duration(0)
	at := site{l, expr.Names{Vars: expr.ResultVars}, fact.From, &l.factReads}
	if fields["each"] != nil {
		if fields["key"] == nil {
			fields["each"].Fail("`each` needs a `key` to tell the items apart, such as item.id")
		}
		fact.Each = at.compile(fields["each"], expr.Any)
		at.names.Vars = expr.ItemVars
	}
	fact.Key = at.compileEach(fields["key"])
	fact.Value = at.compile(fields["value"], expr.Any)
	fact.KeyIsInCall = !slices.ContainsFunc(fact.Key, l.needsResult)
}

// needsResult reports whether an expression reads more than the call.
func (l *loader) needsResult(e *expr.Expr) bool {
	if e == nil {
		return true
	}
	_, issues := expr.Compile(e.Source, expr.Names{Vars: []string{"args", "tool", "caller"}, Data: l.data}, expr.Any)
	return len(issues) > 0
}
