package model

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	removedPrompt = "[Tollbar removed this message.]"
	// maxOldPrompts is how far back a request's user messages are reported, if the session has not had them.
	maxOldPrompts = 64
	// maxLateResults is how far back a result is looked for that the gate has not had.
	maxLateResults = 64
)

// A provider that ignores case would read another spelling of these, which the gate has not.
var readKeys = []string{
	"messages", "input", "contents", "tools", "functions", "web_search_options", "mcp_servers", "previous_response_id",
	"conversation", "background", "prompt",
	"multi_agent", "thread", "resumption", "container", "continuationToken", "continuation_token",
}

// guardRequest returns the request as the model may see it.
func (t *turn) guardRequest(request object) (object, error) {
	if err := request.ExactKeys(readKeys...); err != nil {
		return nil, web.Fail(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
	request, err := t.admit(t, request)
	if err != nil {
		return nil, err
	}
	pieces := t.piecesOf(request)
	if err := t.findSession(pieces); errors.Is(err, errSessionTaken) {
		return nil, errSessionTaken
	} else if err != nil {
		return nil, t.unavailable(err)
	}
	if request, err = t.offer(request); err != nil {
		return nil, err
	}
	if t.toolsInHistory { // then the history has been filtered
		pieces = t.piecesOf(request)
	}
	if err := t.markPrompts(pieces); err != nil {
		return nil, err
	}
	changes, err := t.review(pieces)
	if err != nil {
		return nil, err
	}
	if len(changes) > 0 {
		n := 0
		request = t.walker()(request, func(p *history.Piece) {
			if changed, is := changes[n]; is {
				*p = changed.Piece
			}
			n++
		})
	}
	if request, err = t.recallRounds(request); err != nil {
		return nil, err
	}
	return t.repairHistory(t, request)
}

func (t *turn) piecesOf(request object) (pieces []piece) {
	found := t.walker().Pieces(request)
	history.PairResults(found)
	for _, p := range found {
		pieces = append(pieces, piece{Piece: p})
	}
	return pieces
}

func (t *turn) unavailable(cause error) error {
	t.log.Error("a session cannot be read or changed", "cause", cause)
	return web.Fail(http.StatusServiceUnavailable, "The gate cannot decide just now.")
}

// newPieces returns the pieces that follow the model's last turn.
func newPieces(pieces []piece) (from, to int) {
	byModel := func(i int) bool { return pieces[i].Kind == history.Turn || pieces[i].Kind == history.Call }
	for to = len(pieces); to > 0 && byModel(to-1); { // a client may start the model's answer for it
		to--
	}
	for from = to; from > 0 && !byModel(from-1); {
		from--
	}
	return from, to
}

// markPrompts marks those that the session has not had. One is known by its text, by how many equal
// ones precede it, and by the stored response that the history continues.
func (t *turn) markPrompts(pieces []piece) error {
	if t.endpoint.action == counting {
		return nil
	}
	known, err := t.seenPrompts()
	if err != nil {
		return t.unavailable(err)
	}
	var prompts []int
	for i, p := range pieces {
		if p.Kind == history.Prompt {
			prompts = append(prompts, i)
		}
	}
	from, _ := newPieces(pieces)
	old, _ := slices.BinarySearch(prompts, from)
	equal, anyMarked := map[string]int{}, false
	for n, i := range prompts {
		p := &pieces[i]
		equal[p.Text]++
		if n < old-maxOldPrompts {
			continue
		}
		mark := strictjson.Digest([]any{t.continues, p.Text, strconv.Itoa(equal[p.Text])})[:20]
		at := slices.Index(known, mark)
		p.isKnown = at >= 0
		if !p.isKnown && len(known) > 0 && n < t.conversation.earlierPrompts {
			continue
		}
		// The latest must end as the session's prompt, even if another has come since it was first sent.
		isOvertaken := n == len(prompts)-1 && (anyMarked || i >= from && at < len(known)-1)
		if at < 0 || isOvertaken {
			p.mark, anyMarked = mark, true
		}
	}
	return nil
}

func (t *turn) seenPrompts() ([]string, error) {
	if t.conversation.isNew {
		return nil, nil
	}
	return t.gate.SeenPrompts(t.r.Context(), t.event(event.Prompt, ""))
}

// decider says how a piece is decided. What has been reported before is only screened again.
func (t *turn) decider(p *piece, isNew bool) func(context.Context, *event.Event) event.Decision {
	switch {
	case t.endpoint.action == counting:
		return t.gate.Preview
	case p.mark != "", isNew && p.Kind == history.Result:
		return t.gate.Handle
	case isNew && p.Kind == history.Attachment:
		return t.gate.Pass
	}
	return t.gate.Rescreen
}

// lateResults finds, by their place, the results before the model's last turn that a call still waits for. Such a
// result may belong to an older call with the same id, so it gives no facts. It must still end those that it outdates.
func (t *turn) lateResults(pieces []piece, from int) (map[int]bool, error) {
	late, seen := map[int]bool{}, map[string]bool{}
	for i, p := range slices.Backward(pieces) {
		if p.Kind != history.Result {
			continue
		}
		key := p.ID + " " + p.Tool + " " + string(p.Answers)
		isLatest := !seen[key]
		seen[key] = true
		if len(seen) > maxLateResults {
			break
		}
		if i >= from || !isLatest || p.Outcome == history.Running {
			continue
		}
		e := t.event(event.Result, p.ID)
		e.Tool, e.Arguments = p.Tool, p.Answers
		isAwaited, err := t.gate.Awaits(t.r.Context(), e)
		if err != nil {
			return nil, err
		}
		late[i] = isAwaited
	}
	return late, nil
}

// review returns the pieces that must change, by their place.
func (t *turn) review(pieces []piece) (map[int]piece, error) {
	changes := map[int]piece{}
	from, to := newPieces(pieces)
	for to > from && pieces[to-1].Kind == history.Attachment {
		to--
	}
	late, err := t.lateResults(pieces, from)
	if err != nil {
		return nil, t.unavailable(err)
	}
	afterPrompt := 0 // where the pieces start that follow the last prompt which the session has had
	for i, was := range pieces {
		if err := t.r.Run(); err != nil { // each decision gives up the slot
			return nil, err
		}
		if late[i] {
			was.Outcome = history.Unclear
		}
		if was.mark != "" && !was.isKnown {
			if err := errors.Join(t.noteHistory(pieces[afterPrompt:i]), t.noteSummary(was.Piece)); err != nil {
				return nil, t.unavailable(err)
			}
		}
		if was.mark != "" || was.isKnown {
			afterPrompt = i + 1
		}
		p, decide := was, t.decider(&was, i >= from || late[i])
		var d event.Decision
		switch p.Kind {
		case history.Prompt:
			e := t.event(event.Prompt, "")
			e.Text, e.Host.Mark, p.Text = p.Text, p.mark, removedPrompt
			if p.mark != "" {
				e.Host.UsersWords, e.Host.Added = history.SplitWrapped(p.Texts...)
			}
			d = decide(t.r.Context(), e)
			if d.Allowed() {
				p.Text = *d.Text
			} else if i == to-1 && d.Reason != event.Unavailable {
				// An earlier one must not bar the conversation for good.
				return nil, web.Fail(http.StatusForbidden, "%s", d.Explain())
			}
		case history.Result, history.Attachment:
			e, withMedia := t.resultEvent(&p)
			d = decide(t.r.Context(), e)
			if !d.Allowed() {
				p.Value = encode(d.Explain())
			} else if !bytes.Equal(d.Whole, e.Whole) {
				p.Value = withMedia(d.Whole)
			}
		case history.Call:
			p.Value = t.withoutBound(p.Tool, p.Value)
		}
		if d.Reason == event.Unavailable {
			return nil, web.Fail(http.StatusServiceUnavailable, "%s", d.Message)
		}
		if p.mark != "" {
			t.newPrompts = append(t.newPrompts, p.Text)
		}
		if p.Text != was.Text || !bytes.Equal(p.Value, was.Value) {
			changes[i] = p
		}
	}
	return changes, nil
}

func (t *turn) resultEvent(p *piece) (e *event.Event, withMedia func(raw) raw) {
	e = t.event(event.Result, p.ID)
	e.Tool, e.Arguments, e.Unpack = p.Tool, p.Answers, history.Unpack
	e.Whole, withMedia = history.SplitMedia(p.Value)
	if e.Whole == nil {
		e.Whole = raw(`""`)
	}
	e.Result, e.Text = history.Unpack(e.Whole)
	e.Failed, e.Host.Interim = p.Outcome == history.Failed, p.Outcome == history.Running
	e.Timeout = e.Host.Interim || p.Outcome == history.Unclear
	return e, withMedia
}

// withoutBound removes from an earlier call's arguments those that the gate bound, which the model must not see.
func (t *turn) withoutBound(tool string, arguments raw) raw {
	bound := t.gate.Policy.Tool(tool, nil).Bound()
	if bound == nil {
		return arguments
	}
	members := open(arguments)
	kept := slices.DeleteFunc(slices.Clone(members), func(m strictjson.Member) bool {
		return slices.Contains(bound, m.Name)
	})
	if len(kept) < len(members) {
		return kept.JSON()
	}
	return arguments
}
