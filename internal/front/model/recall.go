package model

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// A client's history lacks the calls that were refused in an answer's earlier rounds. This file keeps them with the
// session and puts them back, so that the model remembers them, and its signed reasoning stands where it was written.

// Bounds on the refusals that the model is reminded of. Older ones are left out.
const (
	maxPastAnswers   = 64
	maxPastBytes     = 1 << 20
	maxPastArguments = 64 << 10 // of one call
)

// pastAnswer is an answer that took several rounds.
type pastAnswer struct {
	Marks  []string    `json:"marks"` // by any of which its turn is known
	Turn   int         `json:"turn"`  // how many turns of the model came before it
	Rounds []pastRound `json:"rounds"`
}

// pastRound is a round whose calls were all refused.
type pastRound struct {
	Shown   []string `json:"shown,omitempty"` // the marks of the parts that the client has
	Calls   []raw    `json:"calls,omitempty"` // masked as in a record. Chat and Gemini need only the notices
	After   []int    `json:"after,omitempty"` // for each call, how many of the client's parts follow it
	Results []raw    `json:"results,omitempty"`
	Notices string   `json:"notices"`
}

func (t *turn) pastNote() string { return "rounds " + t.session }

// rememberRounds notes the earlier rounds. It must come after the last call is judged, and before the answer's end.
func (t *turn) rememberRounds() {
	if t.earlier == nil || t.isRemembered {
		return
	}
	t.isRemembered = true
	entries := t.entries(append(t.shownEarlier(), t.round.said()...))
	if t.gate.Policy.TracesValues() { // a client joins the rounds' texts, and may quote a value that spans them
		t.written.add(noticeLine().ReplaceAllString(spoken(entries), ""))
		t.noteAnswer()
	}
	answer := pastAnswer{Marks: t.marksOfTurn(entries), Turn: t.turnsBefore}
	for _, r := range t.earlier {
		answer.Rounds = append(answer.Rounds, t.pastRoundOf(&r))
	}
	latest := encode(answer)
	if len(latest) < maxPastBytes { // or it would displace all others, and then itself
		add := func(kept raw) raw { return appendPast(items(kept), latest) }
		t.notes = append(t.notes, gate.Note{Caller: t.caller, Name: t.pastNote(), Amend: add})
	}
}

// appendPast adds an answer to those that a session keeps, and drops the oldest ones that are past the limits.
func appendPast(past []raw, latest raw) raw {
	from, size := len(past), len(latest)
	for from > 0 && len(past)-from+1 < maxPastAnswers && size+len(past[from-1]) <= maxPastBytes {
		from--
		size += len(past[from])
	}
	return strictjson.Join(append(past[from:], latest))
}

func (t *turn) pastRoundOf(r *round) pastRound {
	past := pastRound{Notices: r.notices()}
	for _, part := range r.shown {
		past.Shown = append(past.Shown, marksOfPart(part)...)
	}
	for _, refused := range r.refused {
		if call := t.keptCall(refused.call); call != nil {
			past.Calls, past.Results = append(past.Calls, call), append(past.Results, refused.result.JSON())
			past.After = append(past.After, refused.partsAfter)
		}
	}
	return past
}

// keptCall returns a refused call of Anthropic's or of Responses as the state may hold it, and nil for any other.
// Its arguments are masked, or left out if they are large.
func (t *turn) keptCall(call object) raw {
	var key string
	var none raw
	switch call.Text("type") {
	case "tool_use":
		key, none = "input", raw(`{}`)
	case "function_call":
		key, none = "arguments", raw(`"{}"`)
	case "custom_tool_call":
		key, none = "input", raw(`""`)
	default:
		return nil
	}
	if !has(call, key) || len(call.Get(key)) > maxPastArguments {
		return call.With(key, none).JSON()
	}
	return call.With(key, t.gate.Masked(call.Get(key))).JSON()
}

// recallRounds puts the session's refused calls back into a request's history.
func (t *turn) recallRounds(request object) (object, error) {
	request = t.continueLastRound(request)
	var past []pastAnswer
	found, err := t.loadNote(t.pastNote(), &past)
	if err != nil {
		return nil, t.unavailable(err)
	}
	if !found {
		return request, nil
	}
	entries := objects(request.Get(t.historyKey()))
	turns := modelTurns(entries)
	rounds := t.placeRounds(past, entries, turns)
	if len(rounds) == 0 {
		return request, nil
	}
	for n, at := range slices.Backward(turns) {
		if rounds[n] != nil {
			entries = slices.Concat(entries[:at.from], t.restore(entries[at.from:at.to], rounds[n]), entries[at.to:])
		}
	}
	t.turnsBefore = len(turns) - len(modelTurns(entries)) // so that those which were put back do not count
	return request.With(t.historyKey(), list(entries)), nil
}

// continueLastRound makes a request that continues a joined stream go on from that stream's last round.
func (t *turn) continueLastRound(request object) object {
	switch {
	case t.storedAs == "":
		return request
	case t.isThread:
		return with(request, "thread", with(open(request.Get("thread")), "previous_message_id", t.storedAs))
	}
	return with(request, "previous_response_id", t.storedAs)
}

// placeRounds returns the rounds that belong to each turn, by its number. A turn comes earlier if a client has trimmed
// its history, but never later.
func (t *turn) placeRounds(past []pastAnswer, entries []object, turns []span) map[int][]pastRound {
	marks, rounds := make([][]string, len(turns)), map[int][]pastRound{}
	for _, answer := range slices.Backward(past) {
		for n := min(answer.Turn, len(turns)-1); n >= 0; n-- {
			if marks[n] == nil {
				marks[n] = t.marksOfTurn(entries[turns[n].from:turns[n].to])
			}
			if overlap(marks[n], answer.Marks) {
				if rounds[n] == nil { // or else the client asked again, and kept the later answer
					rounds[n] = answer.Rounds
				}
				break
			}
		}
	}
	return rounds
}

type span struct{ from, to int }

// modelTurns finds each run of entries that the model wrote, in a history of any format.
func modelTurns(entries []object) (turns []span) {
	for i, entry := range entries {
		isModels := strings.EqualFold(entry.Text("role"), "model") || !has(entry, "parts") && history.IsFromModel(entry)
		if !isModels {
			continue
		}
		if last := len(turns) - 1; last >= 0 && turns[last].to == i {
			turns[last].to++
		} else {
			turns = append(turns, span{i, i + 1})
		}
	}
	return turns
}

// spoken returns the text of a turn's entries, without its reasoning.
func spoken(entries []object) string {
	var text strings.Builder
	for _, entry := range entries {
		if entry.Text("type") == "reasoning" {
			continue
		}
		text.WriteString(entry.Text("content"))
		for _, part := range slices.Concat(objects(entry.Get("content")), objects(entry.Get("parts"))) {
			if isReplyText(part) {
				text.WriteString(part.Text("text"))
			}
		}
	}
	return text.String()
}

// marksOfTurn returns what clients keep of a turn: its first call or else its text, or the id of its last item.
// A turn with none of these has only reasoning, and is known by that.
func (t *turn) marksOfTurn(entries []object) []string {
	if len(entries) == 0 {
		return nil
	}
	content := spoken(entries)
	pieces := t.walker().Pieces(object{}.With(t.historyKey(), list(entries)))
	if i := slices.IndexFunc(pieces, func(p history.Piece) bool { return p.Kind == history.Call }); i >= 0 {
		content = "call " + pieces[i].ID + " " + pieces[i].Tool
	}
	last := entries[len(entries)-1]
	marks := marksOf(content, last.Text("id"))
	if blocks := objects(last.Get("content")); marks == nil && blocks != nil {
		return marksOfPart(blocks[0])
	}
	return marks
}

// marksOfPart returns what clients keep of a block or an item.
func marksOfPart(part object) []string {
	return marksOf(part.Text("id"), part.Text("call_id"), part.Text("tool_use_id"),
		part.Text("signature"), part.Text("data"), part.Text("encrypted_content"),
		part.Text("text"), textOf(part.Get("content")), textOf(part.Get("summary")))
}

// marksOf returns a digest of each text that is not blank. It ignores spaces, since clients join parts in many ways.
func marksOf(texts ...string) (marks []string) {
	for _, text := range texts {
		if bare := withoutSpace(text); bare != "" {
			marks = append(marks, strictjson.Digest(bare)[:20])
		}
	}
	return marks
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(mark string) bool { return slices.Contains(b, mark) })
}

// takeOwn cuts the round's own parts from the start of a turn's.
func (r pastRound) takeOwn(parts []object) (own, rest []object) {
	unused, n := slices.Clone(r.Shown), 0
	for ; n < len(parts); n++ {
		marks := marksOfPart(parts[n])
		if marks != nil && !overlap(marks, unused) {
			break
		}
		unused = slices.DeleteFunc(unused, func(mark string) bool { return slices.Contains(marks, mark) })
	}
	return parts[:n:n], parts[n:]
}

// withCalls returns the round's own parts with its calls in their places.
func (r pastRound) withCalls(own, calls []object) []object {
	all := slices.Clone(own)
	for i, after := range r.After {
		all = slices.Insert(all, len(all)-min(after, len(own)), calls[i])
	}
	return all
}

func noticesOf(rounds []pastRound) string {
	var all strings.Builder
	for _, r := range rounds {
		all.WriteString(r.Notices)
	}
	return strings.TrimLeft(all.String(), "\n")
}
