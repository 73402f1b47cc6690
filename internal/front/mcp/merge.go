package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/policy"
)

// merger says how the servers' answers to one method become one.
type merger struct {
	feature string // that a server must offer to be asked
	list    string // the member that holds the items, if it lists
	// key is the member that names an item. A name gets the server's before it, and a URI is remembered.
	key string
}

var merging = map[string]*merger{
	"initialize":               {},
	"server/discover":          {},
	"ping":                     {},
	"logging/setLevel":         {feature: "logging"},
	"tools/list":               {"tools", "tools", "name"},
	"prompts/list":             {"prompts", "prompts", "name"},
	"resources/list":           {"resources", "resources", "uri"},
	"resources/templates/list": {"resources", "resourceTemplates", "uriTemplate"},
}

// part is one server's answer.
type part struct {
	from   *member
	result strictjson.Object
	items  []json.RawMessage
	err    error
}

func (h *hub) askAll(method string, params strictjson.Object) []part {
	how := merging[method]
	asked := slices.DeleteFunc(slices.Clone(h.members), func(m *member) bool { return how.feature != "" && !m.offers(how.feature) })
	ctx, cancel := context.WithTimeout(h.ctx, listingTimeout/2) // so that one that hangs leaves time to answer for the rest
	defer cancel()
	parts := make([]part, len(asked))
	each(asked, func(i int, m *member) {
		p := &parts[i]
		if p.from = m; how.list == "" {
			p.result, p.err = m.request(ctx, method, params)
		} else {
			p.result, p.items, p.err = m.listAll(ctx, method, how.list, params)
		}
	})
	return parts
}

func (h *hub) merge(m *message) []byte {
	var answered []part
	var failure error
	for _, p := range h.askAll(m.method, m.params()) {
		refusal, refused := errors.AsType[*serverError](p.err)
		switch {
		case p.err == nil:
			answered = append(answered, p)
		case refused && (m.method == "server/discover" || refusal.isAboutVersion()):
			return envelope(m.id).With("error", refusal.raw).JSON() // the client can try the older protocol
		case refused && errorCode(refusal.raw) == methodNotFound && m.method != "initialize":
		default:
			h.log.Warn("a server is left out", "server", p.from.name, "method", m.method, "cause", p.err)
			failure = errors.Join(failure, fmt.Errorf("%s: %w", p.from.name, p.err))
		}
	}
	if answered == nil && failure != nil {
		return errorLine(m.id, internalError, failure.Error())
	}
	var result strictjson.Object
	if m.version() != "" {
		result = result.With("resultType", quote("complete")).With("ttlMs", []byte("0")).With("cacheScope", quote("private"))
	}
	switch how := merging[m.method]; {
	case how.list != "":
		result = result.With(how.list, strictjson.Join(h.items(how, answered)))
	case m.method == "initialize" || m.method == "server/discover":
		result = greeting(result, answered, m.method == "initialize")
	}
	return resultLine(m.id, result.JSON())
}

func (h *hub) items(how *merger, parts []part) (all []json.RawMessage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range parts {
		if how.key == "name" {
			all = append(all, prefixed(p.from.name, p.items)...)
			continue
		}
		for _, raw := range p.items {
			if uri := members(raw).Text(how.key); uri != "" && (h.owners[uri] == nil || h.owners[uri] == p.from) {
				h.owners[uri], all = p.from, append(all, raw)
			}
		}
	}
	return all
}

// prefixed leaves out a tool in another API's form, whose inner name would escape the prefix.
func prefixed(server string, items []json.RawMessage) (all []json.RawMessage) {
	wrappers := []string{"function", "functionDeclarations", "function_declarations"}
	for _, raw := range items {
		item := members(raw)
		if item.Text("name") != "" && !slices.ContainsFunc(item, func(m strictjson.Member) bool { return slices.Contains(wrappers, m.Name) }) {
			all = append(all, item.With("name", quote(server+policy.Separator+item.Text("name"))).JSON())
		}
	}
	return all
}

// ownerOf finds a resource's server: the one that lists it, or whose template
// shares the most with it, or else the only one that has resources.
func (h *hub) ownerOf(m *message, uri string) *member {
	if owner := h.knownOwner(uri); owner != nil {
		return owner
	}
	var able []*member
	for _, method := range []string{"resources/list", "resources/templates/list"} {
		parts := h.askAll(method, protocolParams(m.params()))
		h.items(merging[method], parts)
		for _, p := range parts {
			if p.err == nil && !slices.Contains(able, p.from) {
				able = append(able, p.from)
			}
		}
	}
	if owner := h.knownOwner(uri); owner != nil || len(able) != 1 {
		return owner
	}
	return able[0]
}

func (h *hub) knownOwner(uri string) (owner *member) {
	h.mu.Lock()
	defer h.mu.Unlock()
	longest := 0
	for template, m := range h.owners {
		if start, _, isTemplate := strings.Cut(template, "{"); isTemplate && len(start) > longest && strings.HasPrefix(uri, start) {
			owner, longest = m, len(start)
		}
	}
	return cmp.Or(h.owners[uri], owner)
}

// greeting offers what any server offers, in a version that all of them speak.
func greeting(result strictjson.Object, parts []part, isHandshake bool) strictjson.Object {
	offered := map[string]any{"tools": map[string]any{"listChanged": true}}
	var versions []any
	var instructions []string
	oldest := ""
	for i, p := range parts {
		theirs := members(p.result.Get("capabilities"))
		p.from.capabilities.Store(&theirs)
		for _, feature := range []string{"prompts", "resources", "logging", "completions"} {
			if theirs.Get(feature) != nil {
				offered[feature] = withFlags(offered[feature], members(theirs.Get(feature)))
			}
		}
		supported, _ := checked.Parse(p.result.Get("supportedVersions"))
		list, _ := supported.([]any)
		if i == 0 {
			versions, oldest = list, p.result.Text("protocolVersion")
		}
		versions = slices.DeleteFunc(versions, func(v any) bool { text, ok := v.(string); return !ok || !slices.Contains(list, any(text)) })
		oldest = min(oldest, p.result.Text("protocolVersion"))
		if text := p.result.Text("instructions"); text != "" {
			instructions = append(instructions, "For the tools that start with "+p.from.name+policy.Separator+":\n"+text)
		}
	}
	us := strictjson.Encode(map[string]any{"name": "tollbar", "version": "1"})
	if result = result.With("capabilities", strictjson.Encode(offered)); instructions != nil {
		result = result.With("instructions", quote(strings.Join(instructions, "\n\n")))
	}
	if isHandshake {
		return result.With("protocolVersion", quote(oldest)).With("serverInfo", us)
	}
	return result.With("supportedVersions", strictjson.Encode(versions)).With("_meta", strictjson.Object{}.With(metaPrefix+"serverInfo", us).JSON())
}

func withFlags(before any, theirs strictjson.Object) map[string]any {
	flags, _ := before.(map[string]any)
	if flags == nil {
		flags = map[string]any{}
	}
	for _, flag := range theirs {
		if string(flag.Value) == "true" {
			flags[flag.Name] = true
		}
	}
	return flags
}
