package mcp

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file shares a client's session with a server among the replicas, so that the server keeps its state.

// storedRemote is a session with a server. Its id is a secret, so it is encrypted in the state.
type storedRemote struct {
	ID            string          `json:"id"`
	Result        json.RawMessage `json:"result"` // of initialize
	IsInitialized bool            `json:"initialized,omitempty"`
}

// stored returns the client's session if that has a row, or else nil.
func (r *remote) stored() *stored {
	if r.who == nil || r.who.stored == nil || !r.who.stored.hasRow {
		return nil
	}
	return r.who.stored
}

// storedAs names the server in a session's row. A server whose settings have changed has another name.
func (r *remote) storedAs() string {
	headers := map[string]any{}
	for name, value := range r.server.Headers {
		headers[name] = value
	}
	return strictjson.Digest([]any{r.server.Name, r.server.URL, headers})[:32]
}

// readStored returns the session that a row has for the server. That has no id if there is none.
func (r *remote) readStored(ctx context.Context, row mcpsession.Session) (theirs storedRemote, err error) {
	if encrypted, found := row.Upstreams[r.storedAs()]; found {
		err = r.stored().state.Decrypt(ctx, r.stored().key, encrypted, &theirs)
	}
	return theirs, err
}

// enter gives a new session s the one that the client has with the server, unless that is the lost one. With none, it
// sends the initialize request, and stores the session that this starts. It returns the response.
func (r *remote) enter(ctx context.Context, s *remoteSession, m *message, body *largeReader) ([]byte, error) {
	k, lost := r.stored(), r.current().id
	if k == nil {
		return r.initialize(ctx, s, m, body)
	}
	for {
		row, err := k.get(ctx, 0)
		if err != nil {
			return nil, err
		}
		theirs, err := r.readStored(ctx, row)
		if err != nil {
			r.log.Warn("a stored session with a server cannot be read", "server", r.server.Name, "cause", err)
		} else if theirs.ID != "" && theirs.ID != lost {
			s.id, s.version, s.stored = theirs.ID, members(theirs.Result).Text("protocolVersion"), &theirs
			return resultLine(m.id, theirs.Result), nil
		}
		answer, err := r.initialize(ctx, s, m, body)
		result := members(answer).Get("result")
		if err != nil || s.version == "" || s.id == "" || s.old != nil || len(result) > maxHello {
			return answer, err
		}
		ours := &storedRemote{ID: s.id, Result: result}
		err = r.replaceStored(ctx, row, ours)
		if errors.Is(err, errReplaced) { // another replica was quicker, so the next turn takes its session
			go r.leave(&remoteSession{id: s.id, version: s.version, hangUp: func() {}})
			s.id, s.version = "", ""
			continue
		}
		if err != nil {
			r.log.Warn("a session with a server works only on this replica", "server", r.server.Name, "cause", err)
		} else {
			s.stored = ours
		}
		return answer, nil
	}
}

var errReplaced = errors.New("another replica has changed the session with the server")

// replaceStored stores a session with the server in place of the one that a copy of the row has.
func (r *remote) replaceStored(ctx context.Context, before mcpsession.Session, ours *storedRemote) error {
	k, name := r.stored(), r.storedAs()
	encrypted, err := k.state.Encrypt(ctx, k.key, ours)
	if err != nil {
		return err
	}
	_, err = k.change(ctx, func(row *mcpsession.Session) error {
		if string(row.Upstreams[name].Data) != string(before.Upstreams[name].Data) {
			return errReplaced
		}
		lazymap.Set(&row.Upstreams, name, encrypted)
		return nil
	})
	return err
}

// claimInitialized reports whether this replica is to send a session's notifications/initialized. Servers fail if they
// get that twice.
func (r *remote) claimInitialized(ctx context.Context, s *remoteSession) bool {
	switch {
	case r.stored() == nil:
		return true
	case s.isInitialized.Swap(true), s.stored != nil && s.stored.IsInitialized:
		return false
	case s.stored == nil:
		return true
	}
	row, _ := r.stored().latest()
	theirs, err := r.readStored(ctx, row)
	if err != nil || theirs.ID != s.id {
		return true
	} else if theirs.IsInitialized {
		return false
	}
	theirs.IsInitialized = true
	return !errors.Is(r.replaceStored(ctx, row, &theirs), errReplaced)
}

// outlivesUs reports whether a session with the server is still the client's, who can go on with it elsewhere.
func (r *remote) outlivesUs(s *remoteSession) bool {
	return s.stored != nil && r.stored().isStopped.Load() && r.stored().isPortable()
}
