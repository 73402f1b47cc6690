package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

const (
	defaultPermitExpiry = 2 * time.Minute
	maxPermitExpiry     = time.Hour
)

var permitKeys = yamldoc.Keys{"table", "operation", "columns", "key", "unchecked", "expiry"}

var sqlName = lazy.Regexp(`^[\pL_][\pL\pN_ $-]*$`)

// Permit says what the permit of a tool's allowed calls holds.
type Permit struct {
	Expiry time.Duration

	// The rest is set if the permit is for one row.
	Table, Operation string
	Columns          []Column
	Key, Unchecked   []string
}

// Column is a value that a permit fixes.
type Column struct {
	Name  string
	Value *expr.Expr
}

func readPermit(at site, n *yamldoc.Node) *Permit {
	if !n.IsMap() {
		if n.Bool(false) {
			return &Permit{Expiry: defaultPermitExpiry}
		}
		return nil
	}
	fields := n.Fields(permitKeys)
	p := &Permit{Expiry: fields["expiry"].Duration(defaultPermitExpiry)}
	if p.Expiry < time.Second || p.Expiry > maxPermitExpiry {
		fields["expiry"].Fail("a permit lasts from 1s to %s", hint.Duration(maxPermitExpiry))
	}
	if fields["table"] == nil {
		for key, value := range fields {
			if key != "expiry" {
				value.Fail("`%s` needs a `table` to apply to", key)
			}
		}
		return p
	}
	at.Permits = append(at.Permits, p)
	p.Table = fields["table"].Text()
	for _, part := range strings.SplitN(p.Table, ".", 2) {
		checkSQLName(fields["table"], part)
	}
	p.Operation = cmp.Or(fields["operation"].Choice(settings.Insert, settings.Update, settings.Delete), settings.Insert)
	var names []string
	for _, f := range fields["columns"].Pairs() {
		checkSQLName(f.Key, f.Name)
		if f.Name == settings.PermitColumn {
			f.Key.Fail("the column `%s` holds the permit itself; remove it here", f.Name)
		}
		p.Columns, names = append(p.Columns, Column{f.Name, at.compile(f.Value, expr.Any)}), append(names, f.Name)
	}
	if len(names) == 0 {
		n.Fail("name the `columns` that the permit fixes, or it would allow any row")
		return p
	}
	p.readUpdate(fields, names)
	return p
}

func (p *Permit) readUpdate(fields map[string]*yamldoc.Node, columns []string) {
	if p.Operation != settings.Update {
		for _, key := range []string{"key", "unchecked"} {
			if fields[key] != nil {
				fields[key].Fail("`%s` applies only to `operation: update`; remove it", key)
			}
		}
		return
	}
	p.Key = fields["key"].Texts()
	if len(p.Key) == 0 {
		p.Key = columns[:1]
	}
	for _, item := range fields["key"].OneOrMany() {
		if !slices.Contains(columns, item.Text()) {
			item.Fail("`%s` is not one of the `columns`%s", item.Text(), hint.Choices(item.Text(), columns))
		}
	}
	p.Unchecked = fields["unchecked"].Texts()
	for _, item := range fields["unchecked"].OneOrMany() {
		checkSQLName(item, item.Text())
		if slices.Contains(columns, item.Text()) {
			item.Fail("`%s` is one of the `columns`, so it is checked; keep it in one place", item.Text())
		}
	}
}

func checkSQLName(n *yamldoc.Node, name string) {
	if !sqlName().MatchString(name) || len(name) > 63 {
		n.Fail("write a name as the database has it, without quotes: " +
			"at most 63 bytes of letters, digits, spaces, _, - and $")
	}
}
