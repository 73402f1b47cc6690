package model

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/tooldef"
	"github.com/tollbar/tollbar/internal/web"
)

const (
	maxListings = 128
	// listingTime is how long a tool may stay hidden after `tollbar pin`. Calls are judged afresh all the same.
	listingTime = 10 * time.Second
)

// listing is what the gate made of a request's tools, which come again with every turn.
type listing struct {
	gate        *gate.Gate // judges calls by these tools
	shown       raw
	hidden      []string // names
	hiddenKinds []string
	made        time.Time
}

// offer hides what the caller may not use.
func (t *turn) offer(request object) (object, error) {
	tools := request.Get("tools")
	if strictjson.IsAbsent(tools) {
		t.gate = t.gate.ForServer()
		return request, nil
	}
	key := fmt.Sprintf("%s %s %T %q %x", t.gate.Policy.Digest, t.provider.Name, t.format, t.caller.Grants, sha256.Sum256(tools))
	l, known := t.listings.Get(key)
	if !known || time.Since(l.made) > listingTime {
		var err error
		if l, err = t.list(tools); err != nil {
			return nil, err
		}
		t.forgetStale()
		t.listings.Add(key, l)
	}
	t.gate, request = l.gate, request.With("tools", l.shown)
	if string(l.shown) != "[]" {
		return t.choose(request, l), nil
	}
	for _, name := range []string{"tools", "parallel_tool_calls", "tool_choice", "toolConfig", "tool_config"} {
		request = request.Without(name)
	}
	return request, nil
}

// forgetStale drops the listings of other policies, each of which keeps its policy in memory.
func (t *turn) forgetStale() {
	for _, key := range t.listings.Keys() {
		if l, found := t.listings.Peek(key); found && l.gate.Policy != t.gate.Policy {
			t.listings.Remove(key)
		}
	}
}

// hides takes a tool as a choice names it. A provider refuses a choice of what is not there.
func (l *listing) hides(choice raw) bool {
	name, isName := strictjson.String(choice)
	o := open(choice)
	if !isName {
		name = cmp.Or(o.Text("name"), open(o.Get("function")).Text("name"))
	}
	return name != "" && slices.Contains(l.hidden, name) || slices.Contains(l.hiddenKinds, o.Text("type"))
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

func (t *turn) list(tools raw) (*listing, error) {
	var functions []raw
	t.tools(tools, func(kind string, tool raw) raw {
		if kind == "" {
			functions = append(functions, tool)
		}
		return nil
	})
	l := &listing{gate: t.gate.ForServer(), made: time.Now()}
	shown, err := t.show(l.gate, functions)
	if err != nil {
		return nil, err
	}
	l.shown = t.tools(tools, func(kind string, tool raw) raw {
		if kind != "" && t.isUnchecked(kind) {
			return tool
		} else if kind != "" {
			t.log.Warn("hid a tool whose calls cannot be judged; to let it pass, name its kind under `unchecked`", "models", t.provider.Name, "kind", kind)
			if name := open(tool).Text("name"); shown[name] == nil {
				l.hidden = append(l.hidden, name)
			}
			l.hiddenKinds = append(l.hiddenKinds, kind)
			return nil
		}
		name := nameOf(tool)
		if shown[name] == nil {
			l.hidden = append(l.hidden, name)
		}
		return shown[name]
	})
	return l, nil
}

// show returns, by name, the definitions that the model may see.
func (t *turn) show(g *gate.Gate, functions []raw) (map[string]raw, error) {
	if functions == nil {
		return nil, nil
	}
	e := t.event(event.Tools, "")
	e.Tools = strictjson.Join(functions)
	d := g.Handle(t.r.Context(), e)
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

// byType is for the formats whose tools are one list, in which each has a type.
func byType(list raw, isFunction func(kind string) bool, visit func(kind string, tool raw) raw) raw {
	return editEach(items(list), func(tool object) object {
		kind := tool.Text("type")
		if kind == "" || isFunction(kind) {
			kind = ""
		}
		return open(visit(kind, tool.JSON()))
	})
}
