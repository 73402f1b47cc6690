package watch

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// call is the record of one, with all that the detectors can work out before they read any memory.
type call struct {
	*ledger.Record
	args   map[string]any // only the strings and numbers, so that a page of calls stays small
	digest string         // of all the arguments
	ran    bool
	write  *write // nil unless it ran, and may have changed something

	sessionKey, agentKey string // of its memories
}

// readCall returns nil for a record that is not a call which the detectors watch.
func (w *Watcher) readCall(r *ledger.Record) *call {
	isCall := r.Type == string(event.Call) && r.Unlisted == "" && r.Tool != "" && !glob.IsPattern(r.Tool)
	if !isCall || r.IsErased || w.Detectors == nil {
		return nil
	}
	args := argumentsOf(r)
	c := &call{
		Record: r, args: args, digest: digestOf(r, args), ran: r.Decision == event.Allow || r.DelegatedToHost,
		sessionKey: w.sessionKey(r), agentKey: w.agentKey(r),
	}
	maps.DeleteFunc(args, func(_ string, value any) bool { return !isTextOrNumber(value) })
	if c.ran && w.isWrite(c) {
		c.write = w.readWrite(c)
	}
	return c
}

// memoryKeys returns the keys of the memories that the call may touch.
func (c *call) memoryKeys() []string {
	keys := []string{c.sessionKey, c.agentKey}
	if c.write != nil && c.write.objectKey != "" {
		keys = append(keys, c.write.objectKey)
	}
	if c.write != nil && c.write.userKey != "" {
		keys = append(keys, c.write.userKey)
	}
	return keys
}

func isTextOrNumber(value any) bool {
	switch value.(type) {
	case string, json.Number:
		return true
	}
	return false
}

// argumentsOf returns a call's arguments, with tags for the masked ones. The detectors only compare a large one with
// others, so its digest stands for it, and it is not parsed.
func argumentsOf(r *ledger.Record) map[string]any {
	const large = 64 << 10
	members, _ := strictjson.Checked.Object(r.Arguments) // a call that could not be read has none
	args := map[string]any{}
	for _, m := range members {
		if len(m.Value) > large {
			args[m.Name] = []any{fmt.Sprintf("%x", sha256.Sum256(m.Value))}
		} else {
			args[m.Name], _ = strictjson.Checked.Parse(m.Value)
		}
	}
	if len(r.Tags) == 0 {
		return args
	}
	return ledger.WithTags(args, r.Tags)
}

// digestOf identifies a call's arguments. Cut ones that have no digest match no others, however alike their starts are.
func digestOf(r *ledger.Record, args map[string]any) string {
	if large, areLarge := r.LargeArguments(); areLarge {
		return cmp.Or(large.SHA256, keyOf(strconv.FormatInt(r.Number, 10)))
	}
	return keyOf(args)
}

func keyOf(parts ...any) string { return strictjson.Digest(parts)[:32] }

// sessionID identifies a session.
type sessionID struct{ agent, user, session string }

// sessionKey returns the key of the memory of a record's session. Many records share one, so it is made once.
func (w *Watcher) sessionKey(r *ledger.Record) string {
	id := sessionID{r.Agent, r.User, r.Session}
	if key, ok := w.sessionKeys[id]; ok {
		return key
	}
	return lazymap.Set(&w.sessionKeys, id, keyOf(r.Agent, r.User, r.Session))
}

// agentKey is sessionKey for the record's agent.
func (w *Watcher) agentKey(r *ledger.Record) string {
	if key, ok := w.agentKeys[r.Agent]; ok {
		return key
	}
	return lazymap.Set(&w.agentKeys, r.Agent, keyOf(r.Agent))
}
