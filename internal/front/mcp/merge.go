package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// downKey, in a merged list's _meta, names the servers that are missing from it.
const downKey = "tollbar/unavailable"

// merger says how the servers' answers to one method become one.
type merger struct {
	feature string // that a server must offer to be asked
	list    string // the member that holds the items, if it lists
	// key is the member that names an item. A name gets the server's before it, and a URI is remembered.
	key string
	// isStable says that the answer seldom changes, so that one session's can serve others.
	isStable bool
}

var merging = map[string]*merger{
	"initialize":               {isStable: true},
	"server/discover":          {isStable: true},
	"tools/list":               {"tools", "tools", "name", true},
	"prompts/list":             {"prompts", "prompts", "name", true},
	"resources/list":           {"resources", "resources", "uri", false},
	"resources/templates/list": {"resources", "resourceTemplates", "uriTemplate", true},
}

// merge answers a request that is put to every server.
func (h *hub) merge(m *message) []byte {
	isHandshake := m.method == "initialize"
	var answered []part
	var missing []string
	var err error
	if isHandshake && h.pool != nil {
		answered, missing = h.handshakes(m.params)
	} else {
		answered, missing, err = h.sortParts(m.method, h.gather(m.method, m.params))
	}
	if refusal, ok := errors.AsType[*serverError](err); ok {
		return refusal.line(m.id)
	}
	if how := merging[m.method]; how.list != "" {
		items := h.items(how, answered)
		return resultLine(m.id, mergedResult(m.params, missing).With(how.list, strictjson.Join(items)).JSON())
	}
	result := mergeHandshakes(mergedResult(m.params, nil), answered, m.params.Text("protocolVersion"), isHandshake)
	if missing != nil {
		result = result.With("capabilities", withEveryFeature(result.Get("capabilities")))
	}
	return resultLine(m.id, result.JSON())
}

// handshakes returns the servers' answers to initialize under serve, and the names of those that have given none.
// A server that is down fails no handshake.
func (h *hub) handshakes(params strictjson.Object) (known []part, unknown []string) {
	var attempts []*attempt
	for _, m := range h.members() {
		attempts = append(attempts, h.beginHandshake(m, params))
	}
	h.awaitEnough(attempts)
	for _, a := range attempts {
		if a.isDone() && a.answer.err == nil {
			// Its version may have been for another client.
			known = append(known, part{from: a.from, result: a.answer.result.Without("protocolVersion")})
		} else {
			unknown = append(unknown, a.from.Name)
		}
	}
	return known, unknown
}

// beginHandshake asks a server only if no session has its answer, since a client can hear its instructions at no other
// time. The client of a resumed session has heard them.
func (h *hub) beginHandshake(m *member, params strictjson.Object) *attempt {
	a := &attempt{from: m, done: make(chan struct{})}
	row, _ := h.who.stored.latest()
	switch hello := m.pooled.hello.Load(); {
	case hello != nil:
		a.answer.result = *hello
	case row.IsResumed:
		a.answer.err = errLate
	default:
		return h.begin(m, "initialize", params, time.Now().Add(-maxRetryPause))
	}
	close(a.done)
	return a
}

// withEveryFeature adds to a hub's capabilities all that a server which has not answered may turn out to have.
func withEveryFeature(capabilities json.RawMessage) json.RawMessage {
	return members(capabilities).With("prompts", []byte(`{"listChanged":true}`)).
		With("resources", []byte(`{"listChanged":true,"subscribe":true}`)).
		With("logging", []byte("{}")).With("completions", []byte("{}")).JSON()
}

// mergedResult returns the members of a result that come from no one server.
func mergedResult(params strictjson.Object, missing []string) (result strictjson.Object) {
	if protocolParams(params) != nil {
		result = result.With("resultType", quote("complete")).With("ttlMs", []byte("0")).With("cacheScope",
			quote("private"))
	}
	if missing != nil {
		names, _ := json.Marshal(missing) // strings always encode
		result = result.With("_meta", strictjson.Object{}.With(downKey, names).JSON())
	}
	return result
}

func (h *hub) items(how *merger, parts []part) (all []json.RawMessage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range parts {
		if how.key == "name" {
			all = append(all, prefixed(p.from.Name, p.items)...)
			continue
		}
		for _, raw := range p.items {
			if uri := members(raw).Text(how.key); uri != "" && !p.from.isRemoved() &&
				(h.owners[uri] == nil || h.owners[uri] == p.from) {
				h.owners[uri], all = p.from, append(all, raw)
			}
		}
	}
	return all
}

// prefixed puts a server's name before that of each item. It leaves out a tool in another API's form, whose inner name
// would escape the prefix.
func prefixed(server string, items []json.RawMessage) (all []json.RawMessage) {
	wrappers := []string{"function", "functionDeclarations", "function_declarations"}
	for _, raw := range items {
		item := members(raw)
		if item.Text("name") != "" &&
			!slices.ContainsFunc(item, func(m strictjson.Member) bool { return slices.Contains(wrappers, m.Name) }) {
			all = append(all, item.With("name", quote(server+policy.Separator+item.Text("name"))).JSON())
		}
	}
	return all
}

// ownerOf finds a resource's server: the one that lists it, or whose template
// fits it best, or else the only one that has resources.
func (h *hub) ownerOf(m *message, uri string) *member {
	if owner := h.knownOwner(uri); owner != nil {
		return owner
	}
	var able []*member
	for _, method := range []string{"resources/list", "resources/templates/list"} {
		parts := h.gather(method, protocolParams(m.params))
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

// knownOwner returns the server that has listed a URI, or else the one whose template has most in common with it.
func (h *hub) knownOwner(uri string) (owner *member) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if lister := h.owners[uri]; lister != nil {
		return lister
	}
	best := ""
	for template, m := range h.owners {
		fixed := templatePart().Split(template, -1)
		if len(fixed) == 1 { // a plain URI
			continue
		}
		for i := range fixed {
			fixed[i] = regexp.QuoteMeta(fixed[i])
		}
		rank := fmt.Sprintf("%09d %s", len(strings.Join(fixed, "")), template)
		if fits, _ := regexp.MatchString("^"+strings.Join(fixed, ".*")+"$", uri); fits && rank > best {
			owner, best = m, rank
		}
	}
	return owner
}

// mergeHandshakes returns the result of a handshake: what any server offers, in a version that all of them speak.
func mergeHandshakes(result strictjson.Object, parts []part, wanted string, isHandshake bool) strictjson.Object {
	offered := map[string]any{"tools": map[string]any{"listChanged": true}}
	// These versions stand if there is no server to say.
	versions := []any{newEraVersion, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}
	var instructions []string
	oldest := "2025-11-25"
	if slices.Contains(versions, any(wanted)) {
		oldest = min(oldest, wanted)
	}
	for i, p := range parts {
		theirs := members(p.result.Get("capabilities"))
		if !isHandshake {
			p.from.capabilities.Store(&theirs)
		}
		for _, feature := range []string{"prompts", "resources", "logging", "completions"} {
			if theirs.Get(feature) != nil {
				offered[feature] = withFlags(offered[feature], members(theirs.Get(feature)))
			}
		}
		supported, _ := checked.Parse(p.result.Get("supportedVersions"))
		list, _ := supported.([]any)
		if i == 0 {
			versions = list
		}
		versions = slices.DeleteFunc(versions, func(v any) bool {
			text, ok := v.(string)
			return !ok || !slices.Contains(list, any(text))
		})
		oldest = min(oldest, cmp.Or(p.result.Text("protocolVersion"), oldest))
		if text := p.result.Text("instructions"); text != "" {
			instructions = append(instructions,
				"For the tools that start with "+p.from.Name+policy.Separator+":\n"+text)
		}
	}
	if isHandshake {
		offerTasks(offered, oldest)
	} else {
		offerTasks(offered, newEraVersion)
	}
	us := strictjson.Encode(map[string]any{"name": "tollbar", "version": "1"})
	result = result.With("capabilities", strictjson.Encode(offered))
	if instructions != nil {
		result = result.With("instructions", quote(strings.Join(instructions, "\n\n")))
	}
	if isHandshake {
		return result.With("protocolVersion", quote(oldest)).With("serverInfo", us)
	}
	return result.With("supportedVersions", strictjson.Encode(versions)).With("_meta",
		strictjson.Object{}.With(metaPrefix+"serverInfo", us).JSON())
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
