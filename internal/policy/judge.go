package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	judgeKeys   = yamldoc.Keys{"url", "model", "key", "headers", "options", "timeout", "concurrency"}
	factMention = lazy.Regexp(`\bfacts\.(\w+)`)
)

func (l *loader) readJudge(n *yamldoc.Node) {
	fields := n.Fields(judgeKeys)
	l.judge = judge.Settings{
		URL: fields["url"].Text(), Model: fields["model"].Text(), Key: fields["key"].Text(),
		Headers: readTextMap(fields["headers"]),
		Options: map[string]any{}, Timeout: fields["timeout"].Duration(30 * time.Second),
		Concurrency: fields["concurrency"].Count(8, 1000),
	}
	if n != nil && (fields["model"] == nil || checkURL(l.judge.URL) != nil) {
		n.Fail("the judge needs a `model`, and a `url` such as http://127.0.0.1:8080/v1")
	}
	for _, f := range fields["options"].Pairs() {
		l.judge.Options[f.Name] = f.Value.Value()
		if slices.Contains([]string{"model", "messages", "response_format", "stream", "n", "tools"}, f.Name) {
			f.Key.Fail("the gate sets `%s` itself; remove it", f.Name)
		}
	}
}

// Judge returns how to reach the judge, with variables expanded.
func (p *Policy) Judge() (judge.Settings, error) {
	s := p.judge
	at, err := Server{URL: s.URL, Headers: s.Headers, Key: s.Key}.Expanded()
	model, noModel := settings.Expand(s.Model)
	if err := errors.Join(err, noModel); err != nil {
		return s, fmt.Errorf("judge: %w", err)
	}
	s.URL, s.Headers, s.Key, s.Model = at.URL, at.Headers, at.Key, model
	return s, nil
}

// readConstraint fills in a judge rule.
func (p site) readConstraint(rule *Rule, n, facts *yamldoc.Node) {
	p.UsesJudge = true
	if p.judge.URL == "" {
		n.Fail("this needs a model to ask; add `judge: {url: …, model: …}` at the top of the policy")
	}
	rule.Judge = n.Text()
	if n.Value() == true {
		rule.Judge = judge.ServesUser
	} else if rule.Judge != "" && !n.IsText() {
		n.Fail("write the rule as a sentence, or `true` to check that the call serves what the user asked")
	}
	rule.Shown = map[string]*expr.Expr{}
	for _, mention := range factMention().FindAllStringSubmatch(rule.Judge, -1) {
		p.showFact(rule, n, mention[1])
	}
	for _, item := range facts.OneOrMany() {
		if text := item.Text(); identifier().MatchString(text) && !slices.Contains(p.names.Lets, text) {
			p.showFact(rule, item, text)
		} else {
			rule.Shown[text] = p.compile(item, expr.Any)
		}
	}
}

func (p site) showFact(rule *Rule, n *yamldoc.Node, name string) {
	switch fact := p.Facts[name]; {
	case fact == nil:
		n.Fail("there is no fact `%s`%s", name, hint.Choices(name, slices.Sorted(maps.Keys(p.Facts))))
	case fact.IsLive() && p.FactKinds[name].Keyed:
		n.Fail("`%s` is fetched by key, so say which one the judge gets, as in `facts: [\"facts.%[1]s[args.id]\"]`",
			name)
	default:
		// A bad name is reported where the fact stands.
		rule.Shown["facts."+name], _ = expr.Compile("facts."+name, p.names, expr.Any)
	}
}
