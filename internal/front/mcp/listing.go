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

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/child"
	"github.com/tollbar/tollbar/internal/event"
)

// Bounds on one complete listing.
const (
	maxPages        = 1000
	maxListingBytes = 32 << 20
	listingTimeout  = time.Minute
)

// metaPrefix starts the keys that the newer protocol wants on every request.
const metaPrefix = "io.modelcontextprotocol/"

// listTools reads every page. It returns the first page's result, and all the tools.
func (u *upstream) listTools(ctx context.Context, params strictjson.Object) (first strictjson.Object, tools json.RawMessage, err error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	var all []json.RawMessage
	seen, size := map[string]bool{}, 0
	for params = params.Without("cursor"); ; {
		page, err := u.request(ctx, "tools/list", params)
		if err == nil {
			err = page.ExactKeys("tools", "nextCursor")
		}
		if err != nil {
			return nil, nil, err
		}
		items, err := checked.Array(page.Get("tools"))
		if err != nil && string(page.Get("tools")) != "null" {
			return nil, nil, errors.New("the server's answer has no array of tools")
		}
		if first == nil {
			first = page
		}
		all, size = append(all, items...), size+len(page.Get("tools"))
		switch cursor := page.Text("nextCursor"); {
		case size > maxListingBytes || len(seen) >= maxPages:
			return nil, nil, fmt.Errorf("the server's list is past the limit of %d pages or %d MiB", maxPages, maxListingBytes>>20)
		case cursor == "":
			return first, strictjson.Join(all), nil
		case seen[cursor]:
			return nil, nil, errors.New("the server repeats a cursor, so its list has no end")
		default:
			seen[cursor], params = true, params.With("cursor", page.Get("nextCursor"))
		}
	}
}

// refresh shows the gate the server's tools, and returns the result for a
// client: one page, with only the tools that it may see.
func (p *proxy) refresh(ctx context.Context, params strictjson.Object) (json.RawMessage, error) {
	changes := p.changes.Load()
	result, tools, err := p.server.listTools(ctx, params)
	if err != nil {
		p.listedAt = -1
		return nil, err
	}
	d := p.gate.Handle(ctx, &event.Event{Type: event.Tools, Caller: p.caller, Session: p.session, Tools: tools})
	if !d.Allowed() {
		p.listedAt = -1
		return nil, errors.New(d.Message)
	}
	p.listedAt = changes
	for _, withheld := range d.Evaluations {
		p.log.Warn(withheld.Rationale, "dryRun", withheld.DryRun)
	}
	result = result.Without("nextCursor").With("tools", strictjson.Join(d.Tools))
	if result.Get("cacheScope") != nil {
		result = result.With("cacheScope", quote("private")) // the list depends on the caller
	}
	return result.JSON(), nil
}

func (p *proxy) list(ctx context.Context, m *message) []byte {
	p.listing.Lock()
	defer p.listing.Unlock()
	result, err := p.refresh(ctx, members(m.Get("params")))
	if refused, ok := errors.AsType[*serverError](err); ok {
		return envelope(m.id).With("error", refused.raw).JSON()
	} else if err != nil {
		return errorLine(m.id, internalError, "cannot list the tools: "+err.Error())
	}
	return resultLine(m.id, result)
}

// ensureListed makes sure that a call is judged by the server's current
// definitions, even if the client never asked for them.
func (p *proxy) ensureListed(ctx context.Context, call strictjson.Object) error {
	p.listing.Lock()
	defer p.listing.Unlock()
	if p.listedAt == p.changes.Load() {
		return nil
	}
	var params strictjson.Object
	meta := slices.DeleteFunc(members(call.Get("_meta")), func(m strictjson.Member) bool { return !strings.HasPrefix(m.Name, metaPrefix) })
	if meta.Get(metaPrefix+"protocolVersion") != nil {
		params = params.With("_meta", meta.JSON())
	}
	_, err := p.refresh(ctx, params)
	return err
}

// ListTools starts a server, and returns its tools exactly as it wrote them.
func ListTools(ctx context.Context, command []string, version string, log *slog.Logger) (json.RawMessage, error) {
	process, err := child.Start(command)
	if err != nil {
		return nil, err
	}
	defer process.Stop()
	go func() {
		<-process.Exited()
		process.Stop()
	}()
	server := newUpstream(process.Stdin, log)
	go server.listen(process.Stdout, strictjson.Default, func(m *message) {
		if m.id != nil {
			server.send(errorLine(m.id, methodNotFound, "only listing tools"))
		}
	})
	var tools json.RawMessage
	params, err := server.greet(ctx, strictjson.Encode(map[string]any{"name": "tollbar", "version": version}))
	if err == nil {
		_, tools, err = server.listTools(ctx, params)
	}
	if errors.Is(err, errServerGone) {
		err = fmt.Errorf("%w (%s); check that the command after -- runs an MCP server over stdio", err, process.Stop())
	}
	return tools, err
}

// greet shakes hands in the older protocol, or else falls back on the newer,
// which has no handshake. It returns the params that later requests need.
func (u *upstream) greet(ctx context.Context, client json.RawMessage) (strictjson.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*listingTimeout) // npx may be downloading it
	defer cancel()
	var none strictjson.Object
	_, err := u.request(ctx, "initialize", none.With("protocolVersion", quote("2025-11-25")).With("capabilities", none.JSON()).With("clientInfo", client))
	if _, refused := errors.AsType[*serverError](err); refused {
		meta := none.With(metaPrefix+"protocolVersion", quote("2026-07-28")).With(metaPrefix+"clientCapabilities", none.JSON()).With(metaPrefix+"clientInfo", client)
		return none.With("_meta", meta.JSON()), nil
	} else if err != nil {
		return nil, err
	}
	u.send([]byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return nil, nil
}
