package model

import "strings"

// round is one answer of the provider's, as it was judged.
type round struct {
	id, container string
	parts         []*growing          // blocks, items or parts; in Chat, the message
	byIndex       map[string]*growing // in a stream
	fragments     map[string][]*growing
	usage         object
	size          int  // of the parts, and of the events that are held
	isFull        bool // that is too much, so no more is recorded

	stops      int // how many of its calls were stopped
	refused    []refusedCall
	hasCalls   bool // some arrive
	isFinished bool // the model ended it by itself
	isLast     bool // something in it rules out another round

	held       []queued       // the events from the first refusal on, until it is known whether another round follows
	indexes    map[string]int // the client's index for each of the provider's
	hasText    bool           // the client has had some of its text
	hasOutcome bool           // in Chat, a delta has had the outcome
	isHidden   bool           // another round follows
	shown      []object       // then, the parts that the client gets
}

// refusedCall is a call that the provider can be given back.
type refusedCall struct {
	call, result object
	notice       string
	partsAfter   int // how many of the parts that the client gets follow it
}

// passCall notes a call that the client gets, and must answer before the model can go on.
func (r *round) passCall() { r.hasCalls, r.isLast = true, true }

func (r *round) addRefused(call object, result fields, notice string) {
	r.refused = append(r.refused, refusedCall{call: call, result: open(encode(result)), notice: notice})
}

func (r *round) notices() string {
	var all strings.Builder
	for _, refused := range r.refused {
		all.WriteString(refused.notice)
	}
	return all.String()
}

func (r *round) calls() (calls []object) {
	for _, refused := range r.refused {
		calls = append(calls, refused.call)
	}
	return calls
}

func (r *round) results() (results []object) {
	for _, refused := range r.refused {
		results = append(results, refused.result)
	}
	return results
}

func (r *round) add(parts ...object) {
	for _, part := range parts {
		r.parts = r.appendPart(r.parts, part)
	}
}

func (r *round) appendPart(to []*growing, part object) []*growing {
	if r.isFull {
		return to
	}
	r.size += len(part.JSON())
	return append(to, &growing{start: part})
}

func (r *round) grow(part *growing, key, piece string) {
	if !r.isFull {
		r.size += len(piece)
		part.grow(key, piece)
	}
}

func (r *round) said() []object { return grown(r.parts) }

// replaceNotices is split for the formats in which each notice is a part of its own. It also notes each call's place.
func (r *round) replaceNotices(isNotice func(object) bool) (shown, made []object) {
	calls := r.calls()
	for _, part := range r.said() {
		if !isNotice(part) {
			shown, made = append(shown, part), append(made, part)
			for i := range len(r.refused) - len(calls) {
				r.refused[i].partsAfter++
			}
		} else if len(calls) > 0 {
			made, calls = append(made, calls[0]), calls[1:]
		}
	}
	return shown, append(made, calls...)
}
