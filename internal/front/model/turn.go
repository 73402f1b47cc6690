package model

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// maxOpen bounds the calls, texts and choices of one answer.
const maxOpen = 1024

// turn is one request, and its answer.
type turn struct {
	*proxy
	format
	endpoint endpoint
	provider policy.Model
	gate     *gate.Gate
	sizes    strictjson.Options
	w        http.ResponseWriter
	r        *web.Request

	caller  event.Caller
	session string
	screens bool // replies may be changed

	toolsInHistory bool
	listing        *listing

	// For a conversation that the provider stores.
	continues     string        // the id of the answer that the request goes on from
	isThread      bool          // Anthropic is asked to store it
	inherited     []declaration // the tools that its history has declared
	unsentResults []raw         // the results of refused calls, which the provider waits for
	resumed       *pausedReply  // the text that the answer goes on with
	notes         []gate.Note   // those that are not stored yet

	newPrompts []string // those that the request reported, as the provider gets them
	compaction compaction

	written      modelText
	conversation conversation
	rounds

	held, opened int
	// broken ends the answer. No call is judged after it, since none would arrive.
	broken error
}

func (t *turn) event(kind event.Type, id string) *event.Event {
	e := &event.Event{Type: kind, Caller: t.caller, Session: t.session, Host: event.Host{Resends: true}}
	if id != "" {
		e.ID = event.StringID(hint.Clip(id, wire.MaxName))
	}
	return e
}

// judge returns the arguments to pass on, or else nil and what the model and the user are told.
func (t *turn) judge(id, tool string, arguments raw, invalid error) (judged raw, notice string) {
	t.count()
	if t.broken != nil {
		return nil, ""
	}
	e := t.event(event.Call, id)
	e.Tool, e.Arguments, e.Invalid = tool, arguments, invalid
	admission.Expect(t.r.Context(), arguments)
	d := t.Decide(t.r, t.gate, e, t.Wait)
	t.noteDecision(&d)
	if d.Allowed() {
		return d.Arguments, ""
	}
	return nil, d.Notice()
}

// refuseKind records and refuses a call that the gate cannot read, and returns the notice for it.
func (t *turn) refuseKind(kind string) (notice string) {
	_, notice = t.judge("", kind, nil,
		fmt.Errorf("only whole function calls can be judged, and this is of the kind %.60q", kind))
	return notice
}

func (t *turn) isUnchecked(kind string) bool { return glob.MatchAny(t.provider.Unchecked, kind) }

// fail ends the answer with an error, unless it has one already.
func (t *turn) fail(err error) { t.broken = cmp.Or(t.broken, err) }

func (t *turn) count() {
	t.opened++
	if t.opened > maxOpen {
		t.fail(fmt.Errorf("its answer has more than %d calls and texts", maxOpen))
	}
}

// hold counts bytes that wait for a call or a transcript to be whole.
func (t *turn) hold(bytes int) {
	t.held += bytes
	if t.held > t.sizes.Bytes {
		t.fail(fmt.Errorf("in what is held of it, %w", t.sizes.TooLarge()))
	}
}

func (t *turn) write(kind string, data raw) {
	t.give(open(data))
	t.storeNotes()
	if t.broken == nil {
		t.broken = sse.Write(t.w, kind, data)
	}
}
