package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Bounds on one complete listing.
const (
	maxPages        = 1000
	maxListingBytes = 32 << 20
	listingTimeout  = time.Minute
)

// metaPrefix starts the keys that the newer protocol wants on every request.
const metaPrefix = "io.modelcontextprotocol/"

// listAll reads every page. It returns the first page's result with the shortest ttlMs of any, and all the items under
// a key.
func (u *upstream) listAll(
	ctx context.Context, method, key string, params strictjson.Object,
) (first strictjson.Object, all []json.RawMessage, err error) {
	return readPages(ctx, u.request, method, key, params)
}

// asker sends a request, and returns its result.
type asker func(ctx context.Context, method string, params strictjson.Object) (strictjson.Object, error)

// readPages is listAll for any way of asking.
func readPages(
	ctx context.Context, ask asker, method, key string, params strictjson.Object,
) (first strictjson.Object, all []json.RawMessage, err error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	seen, size := map[string]bool{}, 0
	for params = params.Without("cursor"); ; {
		page, err := ask(ctx, method, params)
		if err == nil {
			err = page.ExactKeys(key, "nextCursor")
		}
		if err != nil {
			return nil, nil, err
		}
		items, err := checked.Array(page.Get(key))
		if err != nil && string(page.Get(key)) != "null" {
			return nil, nil, errors.New("the server's answer has no array of " + key)
		}
		if first == nil {
			first = page
		} else if ttlOf(page) < ttlOf(first) {
			first = first.With("ttlMs", ttlJSON(ttlOf(page)))
		}
		all, size = append(all, items...), size+len(page.Get(key))
		switch cursor := page.Text("nextCursor"); {
		case size > maxListingBytes || len(seen) >= maxPages:
			return nil, nil, fmt.Errorf("the server's list is past the limit of %d pages or %d MiB",
				maxPages, maxListingBytes>>20)
		case cursor == "":
			return first, all, nil
		case seen[cursor]:
			return nil, nil, errors.New("the server repeats a cursor, so its list has no end")
		default:
			seen[cursor], params = true, params.With("cursor", page.Get("nextCursor"))
		}
	}
}

// refresh shows the gate the server's tools, and returns the result for a
// client: one page, with only the tools that it may see.
func (p *proxy) refresh(ctx context.Context, from *origin, params strictjson.Object) (json.RawMessage, error) {
	now := &lastListing{changes: p.changes.Load(), isNewEra: protocolParams(params) != nil}
	asked := time.Now()
	result, tools, err := p.server.listAll(ctx, "tools/list", "tools", params)
	if err != nil {
		p.listed.Store(nil)
		return nil, err
	}
	now.tools, now.hasTTL, now.expires = tools, result.Get("ttlMs") != nil, asked.Add(ttlOf(result))
	d, err := p.offer(ctx, from, now, tools)
	if err != nil {
		return nil, err
	}
	rest := result.Without("nextCursor").Without("tools").JSON()
	passed := p.screen(ctx, from.caller, rest)
	if passed.Allowed() {
		result = members(passed.Whole)
	} else {
		result = slices.DeleteFunc(result, func(m strictjson.Member) bool { return m.Name != "resultType" })
	}
	result = result.With("tools", strictjson.Join(p.withSandboxTools(d.Tools, &from.caller)))
	if result.Get("cacheScope") != nil {
		result = result.With("cacheScope", quote("private")) // the list depends on the caller
	}
	return result.JSON(), nil
}

// withSandboxTools adds the gate's own tools to a server's, in place of any that have their names.
func (p *proxy) withSandboxTools(tools []json.RawMessage, caller *event.Caller) []json.RawMessage {
	tools = slices.DeleteFunc(tools, func(tool json.RawMessage) bool {
		return p.policy().Sandbox(members(tool).Text("name")) != nil
	})
	return append(tools, p.Gate.SandboxTools(caller)...)
}

func (p *proxy) list(ctx context.Context, m *message) []byte {
	list := p.listJoined
	if p.hub == nil {
		p.listing.Lock()
		defer p.listing.Unlock()
		list = p.refresh
	}
	result, err := list(ctx, m.from, p.outgoingParams(m))
	if needsSignIn(err) && p.who.wanted("") != nil {
		return p.signedOutList(m)
	}
	if refused, ok := errors.AsType[*serverError](err); ok {
		return p.screenedLine(refused.line(m.id))
	} else if err != nil {
		return p.screenedLine(errorLine(m.id, internalError, "cannot list the tools: "+err.Error()))
	}
	return resultLine(m.id, result)
}

// outgoingParams returns a client's params as the server is to get them.
func (p *proxy) outgoingParams(m *message) strictjson.Object {
	return members(valueAt(p.outgoing(m.method, m.line), "params"))
}

// protocolParams returns what a request of our own needs from a client's.
func protocolParams(theirs strictjson.Object) (ours strictjson.Object) {
	meta := slices.DeleteFunc(members(theirs.Get("_meta")), func(m strictjson.Member) bool {
		return !strings.HasPrefix(m.Name, metaPrefix)
	})
	if meta.Get(metaPrefix+"protocolVersion") != nil {
		ours = ours.With("_meta", meta.JSON())
	}
	return ours
}

// ListTools reaches a server, and returns its tools as it wrote them, under the names that a policy gives them.
// It does so as a local caller. If they must sign in first, the error is an *oauthclient.SignInError.
func ListTools(
	ctx context.Context, s policy.Server, credentials *oauthclient.Service, caller event.Caller, version string,
	log *slog.Logger,
) (tools []json.RawMessage, err error) {
	who := localRequester(ctx, Config{Caller: caller, Credentials: credentials})
	l, err := dialer{sizes: strictjson.Default, log: log, credentials: credentials, who: who}.dial(s)
	if err != nil {
		return nil, err
	}
	defer l.stop()
	go l.stopWhenEnded()
	server := newUpstream(l.in, log)
	go server.listen(l.out, strictjson.Default, func(m *message) {
		if m.id != nil {
			server.send(errorLine(m.id, methodNotFound, "only listing tools"))
		}
	})
	params, err := server.handshake(ctx, strictjson.Encode(map[string]any{"name": "tollbar", "version": version}))
	if err == nil {
		_, tools, err = server.listAll(ctx, "tools/list", "tools", params)
	}
	if needsSignIn(err) {
		return nil, &oauthclient.SignInError{Server: s.Name, Challenge: who.challengeOf(s.Name)}
	}
	if errors.Is(err, errServerGone) {
		err = fmt.Errorf("%w (%s); check that it is an MCP server, over stdio for a command", err, l.stop())
	}
	if s.Name != "" {
		tools = prefixed(s.Name, tools)
	}
	return tools, err
}
