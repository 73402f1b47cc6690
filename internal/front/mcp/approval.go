package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	// ownPrefix starts the ids and states of the gate's own questions.
	ownPrefix = "tollbar-approval/"
	// maxQuestion is the most that a person can be expected to read in a dialog.
	maxQuestion = 16 << 10
)

const answerSchema = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve this ` +
	`call"}},"required":["approve"]}`

// canElicit reports whether capabilities include forms, which an empty entry means.
func canElicit(capabilities json.RawMessage) bool {
	modes := members(members(capabilities).Get("elicitation"))
	return modes != nil && (len(modes) == 0 || modes.Get("form") != nil)
}

// question returns the form for a call's own user, or nil if it cannot show all that would run.
func (p *proxy) question(ctx context.Context, requestID string) strictjson.Object {
	request, err := p.Gate.Await(ctx, requestID, 0)
	for i, ask := range request.Asks {
		if !slices.Contains(ask.Approvers, approval.OwnUser) { // these reasons and values are for someone else
			request.Asks[i].Why, request.Asks[i].Shown = "", nil
		}
	}
	lines := request.Summary()
	for i, line := range lines {
		lines[i] = hint.Printable(line)
	}
	text := strings.Join(lines, "\n")
	if err != nil || len(text) > maxQuestion {
		return nil
	}
	params := strictjson.Object{}.With("message", quote(text)).With("requestedSchema", []byte(answerSchema))
	return strictjson.Object{}.With("method", quote("elicitation/create")).With("params", params.JSON())
}

// confirm passes a form's result to the gate. A dismissed form is no answer. If someone has already answered the other
// way, the error says who, and the call must not go on as if its user had been heard.
func (p *proxy) confirm(
	ctx context.Context, call *event.Event, requestID string, result strictjson.Object,
) (answered bool, err error) {
	choice := string(members(result.Get("content")).Get("approve"))
	isAccepted := result.Text("action") == "accept"
	if result.Text("action") != "decline" && (!isAccepted || choice != "true" && choice != "false") {
		return false, nil
	}
	approves := isAccepted && choice == "true"
	d := p.Gate.Handle(ctx, &event.Event{
		Type: event.Confirm, Caller: call.Caller, Session: call.Session, Approval: requestID, Approved: approves,
		Host: overMCP(),
	})
	if d.Allowed() {
		return true, nil
	}
	request, _ := p.Gate.Await(ctx, requestID, 0) // after an error, it is still unanswered
	isOwn := request.Agent == call.Caller.Agent && request.User == call.Caller.User
	if !isOwn || !isAnswered(&request) {
		return false, nil
	}
	if approves != (request.Status == approval.Approved) {
		return true, fmt.Errorf("the user's answer came too late: %s", firstAnswer(&request))
	}
	return true, nil
}

func isAnswered(r *approval.Request) bool {
	return r.Status == approval.Approved || r.Status == approval.Denied
}

func firstAnswer(r *approval.Request) string {
	return fmt.Sprintf("request %s was already %s by %s", r.ID, r.Status, r.By)
}

// stateFor returns the requestState that ties a question to its call. It needs no secret: an answer counts only for the
// caller's own request, and is the client's word in any case.
func stateFor(e *event.Event, requestID string) string {
	arguments, _ := checked.Parse(e.Arguments)
	return ownPrefix + requestID + "/" + strictjson.Digest([]any{e.Tool, arguments, requestID})[:32]
}

// takeAnswer handles a call of the newer protocol that comes back with the form filled in.
func (p *proxy) takeAnswer(ctx context.Context, e *event.Event, params strictjson.Object) error {
	state := params.Text("requestState")
	requestID, _, _ := strings.Cut(strings.TrimPrefix(state, ownPrefix), "/")
	if state != stateFor(e, requestID) {
		return errors.New("its requestState belongs to another call; make the call again without it")
	}
	_, err := p.confirm(ctx, e, requestID, members(members(params.Get("inputResponses")).Get("approval")))
	return err
}

// askInResult returns the newer protocol's result that asks the user, or nil.
func (p *proxy) askInResult(ctx context.Context, m *message, e *event.Event, d *event.Decision) json.RawMessage {
	if !d.Confirmable || !canElicit(m.meta().Get(metaPrefix+"clientCapabilities")) {
		return nil
	}
	question := p.question(ctx, d.Approval)
	if question == nil {
		return nil
	}
	return strictjson.Object{}.With("resultType", quote("input_required")).With("requestState",
		quote(stateFor(e, d.Approval))).
		With("inputRequests", strictjson.Object{}.With("approval", question.JSON()).JSON()).JSON()
}

// settle waits for people to answer a call that asks, and returns its decision after that.
func (p *proxy) settle(ctx context.Context, m *message, x *exchange, e *event.Event, d event.Decision) event.Decision {
	waitCtx, stop := context.WithCancel(m.from.waitCtx)
	defer stop()
	defer context.AfterFunc(x.abandoned, stop)()
	// While the call waits, its caller's token may end, and the server's tools may change.
	mayGoOn := func() bool {
		return (m.from.isValid == nil || m.from.isValid()) && (e.Run || p.ensureListed(ctx, m) == nil)
	}
	if d.Confirmable && m.version() == "" && p.elicits.Load() && !m.from.takesNoEvents {
		hasAnswer := p.askInRequest(waitCtx, x, e, d.Approval)
		if hasAnswer && waitCtx.Err() == nil && mayGoOn() {
			d = p.Gate.Handle(ctx, e)
		}
	}
	waiting, stop := context.WithTimeout(waitCtx, p.Wait)
	defer stop()
	return p.Gate.AwaitApproval(ctx, waiting, e, d, mayGoOn)
}

// askInRequest asks the user as the older protocol does, and reports whether anyone has answered.
func (p *proxy) askInRequest(waitCtx context.Context, x *exchange, e *event.Event, requestID string) bool {
	question := p.question(waitCtx, requestID)
	if question == nil {
		return false
	}
	id, replies := p.questionPrefix+rand.Text(), make(chan *message, 1)
	p.questions.put(id, replies)
	defer p.questions.take(id)
	p.client.tell(x.id, append(envelope(quote(id)), question...).JSON())

	waiting, stop := context.WithCancel(waitCtx)
	defer stop()
	var request approval.Request
	select {
	case reply := <-replies:
		answered, err := p.confirm(waitCtx, e, requestID, members(reply.Get("result")))
		e.Invalid = err
		return answered
	case <-inBackground(func() { request, _ = p.Gate.Await(waiting, requestID, gate.MaxWait) }):
		// After an error, the request is still unanswered.
		p.client.tell(x.id, formCancellation(quote(id), &request))
		return isAnswered(&request)
	}
}

// formCancellation takes a form back, and says who answered if someone has.
func formCancellation(id json.RawMessage, r *approval.Request) []byte {
	if !isAnswered(r) {
		return cancellation(id)
	}
	params := strictjson.Object{}.With("requestId", id).With("reason", quote(hint.Printable(firstAnswer(r))))
	return notificationLine("notifications/cancelled", params)
}

// takeReply takes a client's response if it is to a question of ours, and reports whether it was.
func (p *proxy) takeReply(m *message) bool {
	id, _ := strictjson.String(m.id)
	if m.method != "" || !strings.HasPrefix(id, p.questionPrefix) {
		return false
	}
	if replies := p.questions.take(id); replies != nil {
		replies <- m
	}
	return true
}
