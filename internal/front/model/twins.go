package model

import (
	"context"
	"net/http"
	"slices"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Two conversations may be the same so far, answers and ids included, so that no key tells them apart. Their sessions
// are then the same too, and it matters only that each conversation gets one to itself. So the gate lists the sessions
// that answered each history, and a request that goes on from there claims one.

const (
	// maxTwins bounds the sessions that are listed for one history, and maxTwinKeys the keys of each.
	maxTwins, maxTwinKeys = 128, 32
	// maxAdded is how many messages may stand in the place of an answer that a client has left out.
	maxAdded = 3
)

// errSessionTaken refuses a history whose session another request has claimed. That may have been a resent one, which
// looks like a twin's. A new session would forget the history's calls, and a shared one would lend it another's trust.
var errSessionTaken = web.Fail(http.StatusConflict, "The gate cannot tell this conversation from an identical one. "+
	"Start a new conversation, and name each one in the header Tollbar-Session.")

// twin is a session that has answered some history.
type twin struct {
	Session string   `json:"session"`
	Keys    []string `json:"keys,omitempty"`   // of the answer
	Tools   string   `json:"tools"`            // that it called
	Next    string   `json:"next,omitempty"`   // a digest of the request that went on from it
	Failed  bool     `json:"failed,omitempty"` // that request got no whole answer, so its client may send it again
}

func twinOf(session string, answer *turnParts) twin {
	keys := slices.Concat(answer.keys())
	return twin{Session: session, Keys: keys[:min(len(keys), maxTwinKeys)], Tools: answer.tools()}
}

// gave reports whether a turn in a history may be the twin's answer, of which a client can drop parts.
func (w twin) gave(turn twin) bool {
	isOther := func(key string) bool { return !slices.Contains(w.Keys, key) }
	return len(turn.Keys) > 0 && !slices.ContainsFunc(turn.Keys, isOther)
}

func twinsIn(list raw) (twins []twin) {
	_ = strictjson.Unmarshal(list, &twins) // there may be no list yet
	return twins
}

// reviseTwins changes the list for a history. Change returns nil to leave it as it is.
func reviseTwins(answered []piece, change func([]twin) []twin) gate.Note {
	return gate.Note{Name: "twins " + digestOf(answered), Amend: func(old raw) raw {
		twins := change(twinsIn(old))
		if twins == nil {
			return nil
		}
		return encode(twins[max(len(twins)-maxTwins, 0):])
	}}
}

// previousStep returns the history that the model last answered, and that answer with this request as its Next. It
// reports whether the model has answered at all.
func (t *turn) previousStep() (answered []piece, answer twin, found bool) {
	pieces := t.conversation.pieces
	from, to := newPieces(pieces)
	turns := pastTurns(pieces[:from])
	if turns == nil {
		return nil, twin{}, false
	}
	parts := partsOf(pieces[turns[0].from:from])
	if parts.calls != nil || parts.size > 0 { // a client may add ids of its own, such as a stand-in for a signature
		parts.ids = nil
	}
	answer = twinOf(t.session, parts)
	answer.Next = digestOf(pieces[:to])
	return pieces[:turns[0].from], answer, true
}

// claimTwin returns the session that answered the start of the history, or "". That answer is the history's last turn,
// or one that the client has left out, as a framework does when it quotes an answer in a retry.
func (t *turn) claimTwin(isAnswerKnown bool) (session string, err error) {
	pieces := t.conversation.pieces
	from, to := newPieces(pieces)
	var claims []gate.Note
	if to-from > 1 {
		next := digestOf(pieces[:to])
		for end := to - 1; end > max(from, to-1-maxAdded); end-- {
			claims = append(claims, claim(pieces[:end], next, &session, isWaiting, wentOnBy(next)))
		}
	}
	answered, answer, found := t.previousStep()
	if found {
		gaveIt := func(w twin) bool { return isWaiting(w) && w.gave(answer) }
		// If no session gave that answer, the client has rewritten it.
		gaveItsLike := func(w twin) bool { return isWaiting(w) && !isAnswerKnown && w.Tools == answer.Tools }
		isRetried := func(w twin) bool { return w.Failed && w.Next == answer.Next }
		choices := []func(twin) bool{isRetried, gaveIt, wentOnBy(answer.Next), gaveItsLike}
		claims = append(claims, claim(answered, answer.Next, &session, choices...))
	}
	var names []string
	for _, c := range claims {
		names = append(names, c.Name)
	}
	lists, err := t.gate.KeptTogether(t.r.Context(), &t.caller, names)
	if err != nil {
		return "", err
	}
	for i, c := range claims {
		if c.Amend(lists[i]) == nil {
			continue
		}
		if t.endpoint.action != counting {
			err = t.revise(t.r.Context(), c) // which chooses again, under the lock
		}
		break
	}
	if session == "" && found && slices.ContainsFunc(pieces, func(p piece) bool { return p.Kind == history.Call }) {
		gaveIt := func(w twin) bool { return w.gave(answer) }
		t.conversation.isTaken = slices.ContainsFunc(twinsIn(lists[len(lists)-1]), gaveIt)
	}
	return session, err
}

func isWaiting(w twin) bool { return w.Next == "" }

// wentOnBy chooses the twin in which a request went on before, so that a retry stays there.
func wentOnBy(next string) func(twin) bool { return func(w twin) bool { return w.Next == next } }

// claim sets session to a twin's, by the first choice that any fits, and notes the request that goes on from it.
func claim(answered []piece, next string, session *string, choices ...func(twin) bool) gate.Note {
	return reviseTwins(answered, func(twins []twin) []twin {
		*session = ""
		for _, fits := range choices {
			// The latest comes first, since an earlier one may be going on at this moment, by a key that was its alone.
			for i, w := range slices.Backward(twins) {
				if fits(w) {
					*session, twins[i].Next, twins[i].Failed = w.Session, next, false
					return twins
				}
			}
		}
		return nil
	})
}

// twinRevisions notes that the session has gone on from its last answer, and lists it for the history that it answers.
func (t *turn) twinRevisions() []gate.Note {
	c := &t.conversation
	_, to := newPieces(c.pieces)
	return append(t.wentOn(false), reviseTwins(c.pieces[:to], func(twins []twin) []twin {
		twins = t.otherTwins(twins)
		for _, parts := range c.given {
			twins = append(twins, twinOf(t.session, parts))
		}
		return twins
	}))
}

// wentOn notes that the session has gone on from its last answer, if it has one, and whether this request failed.
func (t *turn) wentOn(failed bool) []gate.Note {
	answered, answer, found := t.previousStep()
	if !found || t.conversation.isNew {
		return nil
	}
	answer.Failed = failed
	change := func(twins []twin) []twin { return append(t.otherTwins(twins), answer) }
	return []gate.Note{reviseTwins(answered, change)}
}

// noteFailure keeps the session for a retry, if the request got no whole answer. The retry would otherwise look like
// the next request of an equal conversation, and take its session.
func (t *turn) noteFailure() {
	c := &t.conversation
	if c.isNamed || t.session == "" || c.notedSize > 0 && t.broken == nil {
		return
	}
	revisions := t.wentOn(true)
	if revisions == nil {
		return
	}
	if err := t.revise(context.WithoutCancel(t.r.Context()), revisions...); err != nil {
		t.log.Warn("a failed request cannot be noted", "cause", err)
	}
}

func (t *turn) otherTwins(twins []twin) []twin {
	return slices.DeleteFunc(twins, func(w twin) bool { return w.Session == t.session })
}
