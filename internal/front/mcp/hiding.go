package mcp

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// outgoing returns a client's request without the capabilities that are off, so that an honest server does not ask.
func (p *proxy) outgoing(method string, line []byte) []byte {
	if !bytes.Contains(line, []byte("apabilities")) { // this spares most calls a parse
		return line
	}
	for _, f := range []policy.Feature{policy.Sampling, policy.Roots} {
		switch {
		case p.isOpen(f):
		case method == "initialize":
			line = without(line, string(f), "params", "capabilities")
			line = without(line, string(f), "params", "capabilities", "tasks", "requests")
		default:
			line = without(line, string(f), "params", "_meta", metaPrefix+"clientCapabilities")
		}
	}
	return line
}

// hideClosed takes what the policy does not open out of a server's reply.
func (p *proxy) hideClosed(request, reply *message) {
	result := members(reply.Get("result"))
	keep := func(list, key string, isOpen func(string) bool) {
		reply.replace(keepItems(result.Get(list), key, isOpen), "result", list)
	}
	resources := p.Gate.Features(policy.Resources)
	switch request.method {
	case "initialize", "server/discover":
		reply.replace(p.openCapabilities(result.Get("capabilities")), "result", "capabilities")
	case "prompts/list":
		keep("prompts", "name", func(name string) bool { return p.opens(policy.Prompts, name) })
	case "resources/list":
		keep("resources", "uri", func(uri string) bool { return resources.Opens(policy.Resources, uri) })
	case "resources/templates/list":
		keep("resourceTemplates", "uriTemplate", func(template string) bool {
			return resources.OpensSome(policy.Resources, templatePart().ReplaceAllString(template, "*"))
		})
	case "resources/read": // a server may answer with other resources than the one that was named
		keep("contents", "uri", func(uri string) bool { return uri == "" || resources.Opens(policy.Resources, uri) })
	case "tasks/list":
		keep("tasks", "taskId", p.hasTask)
		if request.params.Text("cursor") == "" && len(p.ownTasks.all()) > 0 {
			theirs, _ := checked.Array(valueAt(reply.Get("result"), "tasks")) // anything else has no items
			reply.replace(p.withOwnTasks(theirs), "result", "tasks")
		}
	}
	if result.Text("cacheScope") == "public" { // a shared cache would answer callers that the gate never sees
		reply.replace(quote("private"), "result", "cacheScope")
	}
}

// openCapabilities returns a server's capabilities without those that are off, so that an honest client does not ask.
func (p *proxy) openCapabilities(offered json.RawMessage) json.RawMessage {
	for _, f := range []policy.Feature{policy.Resources, policy.Prompts} {
		if !p.isOpen(f) {
			offered = without(offered, string(f))
		}
	}
	if !p.isOpen(policy.Resources) && !p.isOpen(policy.Prompts) {
		offered = without(offered, "completions")
	}
	return offered
}

// without removes a member from the object at a path. If there is none, the bytes stay as they are.
func without(raw json.RawMessage, name string, path ...string) json.RawMessage {
	if members(valueAt(raw, path...)).Get(name) == nil {
		return raw
	}
	return checked.Edit(raw, func(object json.RawMessage) json.RawMessage {
		return members(object).Without(name).JSON()
	}, path...)
}

// valueAt returns nil if there is nothing at the path.
func valueAt(raw json.RawMessage, path ...string) json.RawMessage {
	for _, key := range path {
		raw = members(raw).Get(key)
	}
	return raw
}

// itemName returns an item's text under a key, or with no key, the item's own text.
func itemName(item json.RawMessage, key string) string {
	if key != "" {
		return members(item).Text(key)
	}
	text, _ := strictjson.String(item)
	return text
}

// texts returns the name of each item of an array.
func texts(list json.RawMessage, key string) (names []string) {
	items, _ := checked.Array(list) // anything else has no items
	for _, item := range items {
		names = append(names, itemName(item, key))
	}
	return names
}

// keepItems returns an array with only the items whose names pass. If all do, the bytes stay as they are.
// An item with its key in another case never passes, and what is no array becomes an empty one.
func keepItems(list json.RawMessage, key string, passes func(name string) bool) json.RawMessage {
	if strictjson.IsAbsent(list) {
		return list
	}
	items, err := checked.Array(list)
	kept := slices.DeleteFunc(slices.Clone(items), func(item json.RawMessage) bool {
		return members(item).ExactKeys(key) != nil || !passes(itemName(item, key))
	})
	if err == nil && len(kept) == len(items) {
		return list
	}
	return strictjson.Join(kept)
}

// hasKeyLike reports whether an object has a key in any case. The key must be in lower case.
func hasKeyLike(object strictjson.Object, key string) bool {
	return slices.ContainsFunc(object, func(m strictjson.Member) bool { return strictjson.Fold(m.Name) == key })
}

// withoutOtherCases drops the members that a reader which ignores case could take for key, which is in lower case.
func withoutOtherCases(object strictjson.Object, key string) strictjson.Object {
	return slices.DeleteFunc(object, func(m strictjson.Member) bool {
		return m.Name != key && strictjson.Fold(m.Name) == key
	})
}
