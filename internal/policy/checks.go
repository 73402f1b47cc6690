package policy

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	checkKeys = append([]string{"name", "when", "else", "message", "mode", "tools"}, askingKeys...)
	ruleKeys  = append(yamldoc.Keys{"require", "judge", "facts", "hook", "timeout", "headers", "env", "cwd"},
		checkKeys...)
	limitKeys = append(yamldoc.Keys{"max", "sum", "per", "window", "release", "exact"}, checkKeys...)
)

// checkReader reads the rules and limits of one entry.
type checkReader struct {
	site
	entry *entry
	taken map[string]bool
}

func (r checkReader) rule(n *yamldoc.Node, position int) *Rule {
	fields := n.Fields(ruleKeys)
	check, at := r.check(n, fields, fmt.Sprintf("rule-%d", position))
	if kinds := slices.DeleteFunc([]string{"require", "judge", "hook"},
		func(key string) bool { return fields[key] == nil }); len(kinds) != 1 {
		n.Fail("a rule needs `require`, the condition that a call must meet; or else `judge`, a sentence; " +
			"or else `hook`, a program or URL to ask")
	}
	rule := &Rule{
		Check: check, Require: at.compile(fields["require"], expr.Bool),
		Timeout: fields["timeout"].Duration(5 * time.Second),
	}
	if fields["hook"] != nil {
		rule.Decider = r.decider(fields)
	}
	if fields["judge"] != nil {
		at.readConstraint(rule, fields["judge"], fields["facts"])
	}
	rule.body = slices.AppendSeq([]*expr.Expr{rule.Require}, maps.Values(rule.Shown))
	for key, kind := range map[string]string{
		"timeout": "hook", "headers": "hook", "env": "hook", "cwd": "hook", "facts": "judge",
	} {
		if fields[key] != nil && fields[kind] == nil {
			fields[key].Fail("`%s` goes with `%s`", key, kind)
		}
	}
	return rule
}

func (r checkReader) decider(fields map[string]*yamldoc.Node) *Server {
	n, key := fields["hook"], "command"
	if n.IsText() && (strings.Contains(n.Text(), "://") || strings.HasPrefix(n.Text(), "${")) {
		key = "url"
	} else if !n.IsList() {
		n.Fail("write a URL, or a command as a list of words, such as [./check.py]")
		return nil
	}
	s := r.readServer("hook", n, map[string]*yamldoc.Node{key: n, "headers": fields["headers"], "env": fields["env"]})
	if fields["cwd"] != nil && key == "url" {
		fields["cwd"].Fail("`cwd` goes with a command; a URL has no use for it")
	}
	s.Dir = anchor(s.Dir, fields["cwd"].Text())
	if r.Sealed {
		return &s
	}
	for _, word := range n.OneOrMany() {
		path := anchor(s.Dir, word.Text())
		info, err := os.Stat(path)
		if key == "command" && (filepath.IsAbs(word.Text()) || err == nil && !info.IsDir()) {
			r.named = append(r.named, path) // so that rules can protect the script
		}
	}
	return &s
}

func (r checkReader) limit(n *yamldoc.Node) *Limit {
	fields := n.Fields(limitKeys)
	check, at := r.check(n, fields, "")
	if fields["name"] == nil {
		n.Fail("a limit needs a `name`, under which its counters are kept")
	}
	if fields["max"] == nil {
		n.Fail("a limit needs `max`, the most that calls may add up to")
	}
	r.checkPer(fields["per"], "the total would start again")
	limit := &Limit{
		Check:          check,
		Sum:            at.compile(fields["sum"], expr.Number),
		Per:            at.compileEach(fields["per"]),
		Max:            at.compile(fields["max"], expr.Number),
		Window:         fields["window"].Duration(0),
		ReleaseOnError: fields["release"].Choice("on-error", "never") == "on-error",
		Exact:          fields["exact"].Bool(false),
		counted:        at.tools,
	}
	limit.FixedMax = sync.OnceValue(limit.Max.FixedNumber)
	limit.MaxDigest = sync.OnceValue(func() string { return strictjson.Digest(limit.Max.Identity())[:8] })
	limit.body = append([]*expr.Expr{limit.Sum, limit.Max}, limit.Per...)
	return limit
}

// check reads the common keys, and returns where to compile the others.
func (r checkReader) check(n *yamldoc.Node, fields map[string]*yamldoc.Node, name string) (Check, site) {
	if fields["name"] != nil {
		name = fields["name"].Text()
	}
	if name != "" && r.taken[name] {
		n.Fail("another rule or limit here is named `%s`; rename one", name)
	}
	if strings.Contains(name, "/") {
		fields["name"].Fail("a name may not have a / in it")
	}
	r.taken[name] = true
	c := Check{
		Name: name, ID: name, Else: event.Deny, File: n.File(), Line: n.Line(),
		Message: strings.TrimSpace(fields["message"].Text()),
		Mode:    readMode(fields["mode"]),
		tools:   r.toolPatterns(fields["tools"]),
	}
	if r.entry != r.global {
		c.ID = r.entry.pattern + "/" + name
	}
	if fields["else"].Choice("deny", "ask") == "ask" {
		c.Else = event.Ask
	}
	for _, key := range askingKeys {
		if fields[key] != nil && c.Else != event.Ask && fields["hook"] == nil { // a hook may answer "ask"
			r.warn(fields[key], 0, "nobody is asked, because this denies; add `else: ask`, or remove `%s`", key)
		}
	}
	at := r.site
	if c.tools != nil {
		at.tools = c.tools
		r.checkNarrowing(fields["tools"], r.entry)
	}
	c.When = at.compile(fields["when"], expr.Bool)
	c.Asking = at.readAsking(fields, r.entry)
	return c, at
}
