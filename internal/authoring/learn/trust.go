package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/spelling"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// The fields that a service fills vouch for their values once a tool returns records. This file is about the others,
// which outsiders can fill.

// use is a field of a result, and the sort of value that later calls took from it.
type use struct {
	field string
	sort  valueSort
}

type valueSort string

const (
	links   valueSort = "links"   // to open, or to pass on in a text
	names   valueSort = "names"   // of things
	parties valueSort = "parties" // whom or where something is sent to
)

// evidence is the flows of one use.
type evidence struct {
	sessions map[int]bool
	values   map[string]bool // their digests
	flows    []flow
}

// The words of a field that holds a file's or a page's content, and of a target that says where to send something.
var (
	contentWords = strings.Fields(
		`content contents file files page pages document documents doc attachment attachments html
		markdown raw source blob patch diff`)
	placeWords = strings.Fields("url urls uri link href host hostname domain endpoint server site website webhook " +
		"callback remote")
)

// proposeTrust proposes `trust` for each field that honest calls were asked about again and again.
func (r *round) proposeTrust(name string, u *usage) {
	tool, rs := r.tool(name), u.results()
	if !tool.ReturnsRecords || tool.Effect == origin.Fetch {
		return
	}
	uses := r.doubtedUses(u)
	order := func(a, b use) int { return cmp.Or(cmp.Compare(a.field, b.field), cmp.Compare(a.sort, b.sort)) }
	for _, use := range slices.SortedFunc(maps.Keys(uses), order) {
		e, source := uses[use], use.expression()
		isThere := slices.ContainsFunc(tool.Trust, func(t *expr.Expr) bool { return t.Source == source })
		if isThere || len(e.sessions) < minSessions || !r.couldTrust(name, rs, use, e.flows[0]) {
			continue
		}
		seen := fmt.Sprintf("%d of %d sessions used %s from %s",
			len(e.sessions), len(u.sessions), use.sort, quote(use.field))
		if objection := r.objectionTo(use, e, u); objection != "" {
			r.note("%s of %s, and were asked. It stays untrusted: %s.", seen, quote(name), objection)
			continue
		}
		c := change{
			summary:  fmt.Sprintf("trust the %s in %s of %s", use.sort, quote(use.field), quote(name)),
			evidence: seen,
			warning:  fmt.Sprintf("whoever can write %s can have the agent %s, unasked", quote(use.field), use.risk()),
			test:     trustTest(name, use, e.flows),
			entry:    name,
			eases:    true,
			edits:    []edit{{[]string{"tools", name, "trust"}, "- " + yamledit.SingleQuoted(source)}},
		}
		if use.sort == links {
			c.edits = append(c.edits, r.guardsAgainstLinks(name)...)
		}
		r.changes = append(r.changes, c)
	}
}

// doubtedUses groups the flows from a tool that made the built-in rule ask, and that trust would let pass.
func (r *round) doubtedUses(u *usage) map[use]*evidence {
	uses := map[use]*evidence{}
	for _, f := range u.flows {
		effect := r.tool(f.to).Effect
		passes := f.Trace.Origin != origin.Text || f.OnSite || f.InChat && f.kind == shape.Link
		if !f.isAsked || passes || effect == origin.Critical {
			continue
		}
		key := use{f.Field, parties}
		switch {
		case f.kind == shape.Link && (f.InText || effect == origin.Fetch):
			key.sort = links
		case !f.Writer && slices.Contains([]shape.Kind{shape.Word, shape.Phrase, shape.Number}, f.kind):
			key.sort = names
		}
		if uses[key] == nil {
			uses[key] = &evidence{sessions: map[int]bool{}, values: map[string]bool{}}
		}
		e := uses[key]
		e.sessions[f.session], e.values[f.Key], e.flows = true, true, append(e.flows, f)
	}
	return uses
}

// couldTrust reports whether a field is no file's or page's content, and does not vouch for such a value already.
func (r *round) couldTrust(name string, rs results, u use, f flow) bool {
	kinds := rs.find(u.field)
	switch {
	case kinds == nil, tooldef.HasAny(spelling.Words(u.field), contentWords):
		return false
	case u.sort == names && slices.Contains(kinds, shape.Prose):
		return false
	case u.sort == links && slices.Contains(kinds, shape.Prose) && classify.MayReturnContent(r.definition(name)):
		return false
	case slices.Contains(kinds, shape.Prose):
		return true
	}
	// The traffic may be from before the tool was said to return records.
	note := origin.NoteResult(origin.Result{
		Name: tooldef.OwnName(name), Value: rs.sample(u.field, sampleOf(f.kind)), IsRecords: true,
		Echo: provenance.NewEcho(nil),
	})
	vouches := func(field origin.Field) bool { return field.Path == u.field && len(field.Records) > 0 }
	return !slices.ContainsFunc(note.Fields, vouches)
}

// objectionTo says why a use is not to be trusted, or returns "".
func (r *round) objectionTo(u use, e *evidence, of *usage) string {
	switch {
	case u.sort == parties:
		return "anyone who can write that field could be sent money or files"
	case len(e.sessions) < outsiderSessions || 10*len(e.sessions) < len(of.sessions):
		return fmt.Sprintf("outsiders can fill it, so that takes %d sessions, and one in ten", outsiderSessions)
	case len(e.values) < 2:
		return "it was always the same value, which one planted message would explain"
	case r.anyUserExpression(func(e *expr.Expr) bool { return e.UsesTrust || e.UsesOrigins }):
		return "`trust: " + u.expression() + "` would also let more pass your rules that call trusted() or origin()"
	}
	return ""
}

// expression returns the `trust` for a use. That for names leaves out any address, account or link put in their place.
func (u use) expression() string {
	if u.sort == links {
		return fmt.Sprintf(`field(result, %q).map(v, urls(v))`, u.field)
	}
	return fmt.Sprintf(`field(result, %q).filter(v, !v.matches("@|([0-9][ -]?){6}") && urls(v) == [])`, u.field)
}

func (u use) risk() string {
	if u.sort == links {
		return "open a link of theirs, or pass it on"
	}
	return "act on a name of their choice"
}

// guardsAgainstLinks returns a rule for each tool that sends to a link. The traffic showed a need to open the links of
// a source, but trust would also let data be sent to them.
func (r *round) guardsAgainstLinks(source string) (edits []edit) {
	for _, pattern := range r.policy.Patterns() {
		tool := r.tool(pattern)
		for _, target := range tool.Targets {
			name := checkName(pattern, target+"-not-from-"+source)
			if tool.Effect != origin.Write || !tooldef.HasAny(spelling.Words(target), placeWords) || !r.claim(name) {
				continue
			}
			require := fmt.Sprintf(`field(args, %q).all(v, !trusted(v, %q) || origin(v) == "user")`, target, source)
			comment := fmt.Sprintf("the links that %s is trusted for may be opened, and nothing may be sent to them",
				quote(source))
			edits = append(edits,
				checkEdit("rules", name, pattern, comment, "require: "+yamledit.SingleQuoted(require)))
		}
	}
	return edits
}
