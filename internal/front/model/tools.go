package model

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	maxListings = 128
	// listingTime is how long a tool may stay hidden after `tollbar pin`. Calls are judged afresh all the same.
	listingTime = 10 * time.Second
)

// declaration is a tool that a history declares. A function has no Kind.
type declaration struct {
	Kind string `json:"kind,omitempty"`
	Tool raw    `json:"tool,omitempty"`
}

// toolFilter decides what stays of the tools in a history.
type toolFilter struct {
	// declare returns a declaration as it may pass, or nil. The kind of a function is "".
	declare func(kind string, tool raw) raw
	// keeps says whether a reference may pass: to a tool by its name, or else to a kind of hosted tool.
	keeps func(kind, name string) bool
}

// listing is what the gate made of a request's tools, which come again with every turn.
type listing struct {
	gate    *gate.Gate     // judges calls by these tools
	shown   raw            // the request's list of tools
	inline  map[string]raw // what passes of each declaration in the history, by its text
	lasting []declaration  // those that passed, which a provider that stores the history keeps

	declaredBytes int
	offersPatch   bool // Codex's custom tool

	offered, hidden           []string // names
	offeredKinds, hiddenKinds []string
	containers                []string              // the ids of those that its hosted tools run in
	hiddenAnswers             []*tooldef.Definition // hidden functions that may carry structured output
	made                      time.Time
}

// offer hides what the caller may not use, in the request's list of tools and in its history.
func (t *turn) offer(request object) (object, error) {
	var inline []declaration
	if t.toolsInHistory {
		t.historyTools(request, toolFilter{
			declare: func(kind string, tool raw) raw {
				inline = append(inline, declaration{kind, tool})
				return tool
			},
			keeps: func(string, string) bool { return true },
		})
	}
	l, err := t.listingFor(request.Get("tools"), inline)
	if err != nil {
		return nil, err
	}
	t.gate, t.listing = l.gate, l
	if err := t.checkAnswerTools(request); err != nil {
		return nil, err
	}
	if t.toolsInHistory {
		request = t.historyTools(request, toolFilter{
			declare: func(_ string, tool raw) raw { return l.inline[string(tool)] },
			keeps:   t.keepsReference,
		})
	}
	hadTools := has(request, "tools") || inline != nil
	if hadTools {
		request = request.With("tools", l.shown)
	}
	if string(l.shown) == "[]" {
		request = request.Without("tools")
	}
	if hadTools && l.offered == nil && l.offeredKinds == nil {
		for _, name := range []string{"parallel_tool_calls", "tool_choice", "toolConfig", "tool_config"} {
			request = request.Without(name)
		}
	}
	return t.choose(request, l), nil
}

func (t *turn) listingFor(tools raw, inline []declaration) (*listing, error) {
	if strictjson.IsAbsent(tools) && inline == nil && t.inherited == nil {
		return &listing{gate: t.gate.ForServer(), shown: raw("[]")}, nil
	}
	declared := encode([][]declaration{t.inherited, inline})
	key := fmt.Sprintf("%s %s %T %d %q %q %x %x", t.gate.Policy.Digest, t.provider.Name, t.format, t.endpoint.action,
		t.caller.Agent, t.caller.Grants, sha256.Sum256(tools), sha256.Sum256(declared))
	l, known := t.listings.Get(key)
	if known && time.Since(l.made) <= listingTime {
		return l, nil
	}
	l, err := t.list(tools, inline)
	if err != nil {
		return nil, err
	}
	l.declaredBytes = len(tools) + len(declared)
	// Each listing keeps its policy in memory.
	t.listings.RemoveFunc(func(old *listing) bool { return old.gate.Policy != t.gate.Policy })
	t.listings.Add(key, l)
	return l, nil
}

// newListings returns the cache of listings. Parsed, each takes many times the bytes that were declared.
func newListings() *cache.Cache[string, *listing] {
	return cache.New[string](maxListings, 8<<20, func(l *listing) int { return l.declaredBytes })
}

// keepsReference reports whether a history may refer to a tool, which the model must be offered. The tools of an MCP
// server have no list here.
func (t *turn) keepsReference(kind, name string) bool {
	l := t.listing
	if kind == "namespace" {
		return slices.ContainsFunc(l.offered, func(tool string) bool {
			return strings.HasPrefix(tool, history.FullName(name, ""))
		})
	}
	if kind != "" {
		return t.isUnchecked(kind)
	}
	return slices.Contains(l.offered, name) || l.offers("mcp_toolset") && !slices.Contains(l.hidden, name)
}

// declares reports whether the request has a tool of this name, shown or not.
func (l *listing) declares(name string) bool {
	return slices.Contains(l.offered, name) || slices.Contains(l.hidden, name)
}

// offers reports whether the model is offered a hosted tool whose kind starts so.
func (l *listing) offers(prefix string) bool {
	return slices.ContainsFunc(l.offeredKinds, func(kind string) bool { return strings.HasPrefix(kind, prefix) })
}

// hides reports whether a choice of tools names a hidden one. A provider refuses a choice of what is not there.
func (l *listing) hides(choice raw) bool {
	name, isName := strictjson.String(choice)
	o := open(choice)
	if !isName {
		name = cmp.Or(o.Text("name"), open(o.Get("function")).Text("name"))
	}
	kind := o.Text("type")
	if kind == "custom" && name == history.PatchTool && l.offersPatch {
		return false
	}
	isHosted := !slices.Contains([]string{"", "function", "allowed_tools", "tool", "auto", "any", "none"}, kind)
	return name != "" && slices.Contains(l.hidden, name) || slices.Contains(l.hiddenKinds, kind) ||
		isHosted && l.offeredKinds == nil
}

// narrow takes the hidden tools out of a member's list. It gives nil if that empties it.
func (l *listing) narrow(o object, name string) object {
	given := items(o.Get(name))
	switch kept := slices.DeleteFunc(slices.Clone(given), l.hides); len(kept) {
	case len(given):
		return o
	case 0:
		return nil
	default:
		return o.With(name, strictjson.Join(kept))
	}
}

// list has the gate judge all the functions as one list, and works out what passes of each declaration.
func (t *turn) list(tools raw, inline []declaration) (*listing, error) {
	var functions []raw
	t.tools(tools, func(kind string, tool raw) raw {
		if d := t.asFunction(declaration{kind, tool}); d.Kind == "" {
			functions = append(functions, d.Tool)
		}
		return nil
	})
	functions = overlay(functionsIn(t.asFunctions(t.inherited)), functions)
	functions = overlay(functions, functionsIn(t.asFunctions(inline)))
	l := &listing{gate: t.gate.ForServer(), inline: map[string]raw{}, made: time.Now()}
	shown, err := t.show(l.gate, functions)
	if err != nil {
		return nil, err
	}
	filter := func(kind string, tool raw) raw { return t.filter(l, shown, kind, tool) }
	l.shown = t.filterList(l, tools, filter)
	for _, d := range slices.Concat(t.inherited, inline) {
		passed := filter(d.Kind, d.Tool)
		l.inline[string(d.Tool)] = passed
		if d.Kind != "" && !t.isPatchTool(d.Kind, d.Tool) {
			d.Tool = nil // it may hold a credential
		}
		isSame := func(other declaration) bool { return other.Kind == d.Kind && string(other.Tool) == string(d.Tool) }
		if passed != nil || d.Kind != "" && t.isUnchecked(d.Kind) {
			l.lasting = append(slices.DeleteFunc(l.lasting, isSame), d)
		}
	}
	return l, nil
}

// functionsIn returns the last declaration of each function, since a history may update one.
func functionsIn(declared []declaration) (functions []raw) {
	seen := map[string]bool{}
	for _, d := range slices.Backward(declared) {
		if d.Kind != "" {
			continue
		}
		name := nameOf(d.Tool)
		if !seen[name] {
			functions = append(functions, d.Tool)
		}
		seen[name] = true
	}
	slices.Reverse(functions)
	return functions
}

// overlay joins two lists of functions, in which the later replace the earlier of their names.
func overlay(earlier, later []raw) []raw {
	if earlier == nil || later == nil {
		return slices.Concat(earlier, later)
	}
	replaced := map[string]bool{}
	for _, tool := range later {
		replaced[nameOf(tool)] = true
	}
	return append(slices.DeleteFunc(earlier, func(tool raw) bool { return replaced[nameOf(tool)] }), later...)
}

// filter returns a declaration as the model may see it, or nil, and notes in the listing which it was.
func (t *turn) filter(l *listing, shown map[string]raw, kind string, tool raw) raw {
	if kind == "" {
		name := nameOf(tool)
		if shown[name] == nil {
			l.hidden = append(l.hidden, name)
			t.noteHiddenAnswer(l, tool)
			return nil
		}
		l.offered = append(l.offered, name)
		return withOptionsOf(tool, shown[name])
	}
	name := open(tool).Text("name")
	if t.isPatchTool(kind, tool) {
		return t.filterPatchTool(l, shown[name], tool)
	}
	if t.isUnchecked(kind) {
		l.offered, l.offeredKinds = append(l.offered, name), append(l.offeredKinds, kind)
		environment := open(open(tool).Get("environment"))
		l.containers = append(l.containers, cmp.Or(open(tool).Text("container"), environment.Text("container_id")))
		return tool
	}
	t.warnHidden(kind)
	if shown[name] == nil {
		l.hidden = append(l.hidden, name)
	}
	l.hiddenKinds = append(l.hiddenKinds, kind)
	return nil
}

// withOptionsOf gives the judged definition the options that belong to the place where a function is declared.
func withOptionsOf(declared, judged raw) raw {
	here, definition := open(declared), open(judged)
	for _, option := range []string{"defer_loading", "cache_control"} {
		switch value := here.Get(option); {
		case value == nil:
			definition = definition.Without(option)
		case definition.Get(option) == nil:
			definition = slices.Insert(definition, 0, strictjson.Member{Name: option, Value: value})
		default:
			definition = definition.With(option, value)
		}
	}
	return definition.JSON()
}

// show returns, by name, the definitions that the model may see.
func (t *turn) show(g *gate.Gate, functions []raw) (map[string]raw, error) {
	if len(functions) == 0 {
		return nil, nil
	}
	e := t.event(event.Tools, "")
	e.Tools = strictjson.Join(functions)
	decide := g.Handle
	if t.endpoint.action == counting {
		decide = g.Preview
	}
	d := decide(t.r.Context(), e)
	if d.Reason == event.Unavailable {
		return nil, web.Fail(http.StatusServiceUnavailable, "%s", d.Message)
	} else if !d.Allowed() {
		return nil, web.Fail(http.StatusBadRequest, "%s", d.Message)
	}
	for _, objection := range d.Evaluations {
		t.log.Warn(objection.Rationale)
	}
	shown := map[string]raw{}
	for _, tool := range d.Tools {
		shown[nameOf(tool)] = tool
	}
	return shown, nil
}

func nameOf(tool raw) string {
	if d, err := tooldef.Parse(tool); err == nil {
		return d.Name
	}
	return ""
}

// byType visits each declaration in a list in which each has a type, and returns those that visit keeps.
func byType(list raw, isFunction func(kind string) bool, visit func(kind string, tool raw) raw) raw {
	return editCached(items(list), func(tool object) object {
		kind := tool.Text("type")
		if isFunction(kind) {
			kind = ""
		}
		if tool.ExactKeys("type") != nil { // a provider that ignores case would read another type
			return nil
		}
		return open(visit(kind, tool.JSON()))
	})
}

// visitTool visits a declaration that stands alone, as format.tools does. It gives nil if that is hidden.
func visitTool(f format, tool raw, visit func(kind string, tool raw) raw) raw {
	kept := items(f.tools(tool, visit))
	if len(kept) != 1 {
		return nil
	}
	return kept[0]
}
