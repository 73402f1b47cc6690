package model

import (
	"bytes"
	"strings"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
)

// textScreener screens the texts of one answer in turn. Once one is denied, the later ones are dropped.
// Clients join those texts, so where a match spans two, what is held of the first moves into the second.
type textScreener struct {
	turn   *turn
	reply  *gate.Reply // the text that is being written
	ahead  []byte      // text that the provider has sent, and that is still to be written
	denied bool

	// In a later round, the first text waits until there is enough to tell whether a match spans the rounds.
	earlier, waiting string
}

// firstScreener returns the screener for the answer's own text, which may go on from an earlier request's.
func (t *turn) firstScreener() textScreener {
	v := textScreener{turn: t}
	if t.screens {
		v.earlier = t.earlierText()
	}
	if t.resumed != nil {
		v.start()
		v.reply.Resume(t.resumed.Position)
		v.denied, t.resumed = t.resumed.Denied, nil
	}
	return v
}

// reasoningScreener returns the screener for the answer's reasoning.
func (t *turn) reasoningScreener() textScreener {
	v := textScreener{turn: t}
	if t.screens {
		v.earlier = t.earlierReasoning()
	}
	return v
}

func (v *textScreener) start() {
	v.turn.count()
	v.reply = v.turn.gate.StartReply(v.turn.r.Context(), v.turn.event(event.Reply, ""))
}

// expect announces the next piece that will be written, and returns it.
func (v *textScreener) expect(piece string) string {
	if v.turn.screens {
		v.ahead = append(v.ahead, piece...)
	}
	return piece
}

// write returns what may be shown now.
func (v *textScreener) write(piece string) string {
	return v.feed(v.afterEarlier(piece, false), (*gate.Reply).Write)
}

// writeWaiting writes what afterEarlier holds, which no position has.
func (v *textScreener) writeWaiting() string {
	return v.feed(v.afterEarlier("", true), (*gate.Reply).Write)
}

// afterEarlier returns what can be screened now of a later round's first text. If a match spans the rounds, the text
// is screened as the rest of the earlier one, whose own end has been shown.
func (v *textScreener) afterEarlier(piece string, isEnd bool) string {
	if v.earlier == "" {
		return piece
	}
	v.waiting += piece
	next := []byte(v.waiting)
	if len(v.ahead) > len(next) {
		next = v.ahead
	}
	if _, isEnough := screen.Lookahead(next); v.waiting == "" || !isEnough && !isEnd {
		return ""
	}
	for _, earlier := range []string{v.earlier, v.earlier + roundSeparator} {
		probe := v.turn.gate.StartReply(v.turn.r.Context(), v.turn.event(event.Reply, ""))
		probe.Resume(screen.Position{Held: []byte(earlier)})
		if probe.Continues(next) {
			v.start()
			v.reply.Resume(screen.Position{Context: []byte(earlier)})
			break
		}
	}
	piece, v.earlier, v.waiting = v.waiting, "", ""
	return piece
}

// end returns the rest of a text. The next piece begins another, unless a match spans the two.
func (v *textScreener) end(piece string) string {
	shown := ""
	piece = v.afterEarlier(piece, true)
	if len(v.ahead) > len(piece) {
		shown, piece = v.write(piece), ""
		if v.reply != nil && v.reply.Continues(v.ahead) {
			return shown
		}
	}
	shown += v.feed(piece, (*gate.Reply).End)
	v.reply = nil
	return shown
}

// pause ends a text whose rest comes in a later request, without what is held.
func (v *textScreener) pause() string {
	shown := v.feed("", func(r *gate.Reply, _ string) string { return r.Pause() })
	v.reply = nil
	return shown
}

func (v *textScreener) position() pausedReply {
	if v.reply == nil {
		return pausedReply{Denied: v.denied}
	}
	return pausedReply{v.reply.Position(), v.denied}
}

func (v *textScreener) feed(piece string, screen func(*gate.Reply, string) string) string {
	v.ahead = bytes.TrimPrefix(v.ahead, []byte(piece))
	if v.denied || v.reply == nil && piece == "" {
		return ""
	}
	if v.reply == nil {
		v.start()
	}
	shown := screen(v.reply, piece)
	v.denied = v.reply.Denied()
	v.turn.round.isLast = v.turn.round.isLast || v.denied
	return shown
}

// audioScreener screens the transcript of an answer's audio. The audio says the same, so it waits for the transcript's
// end, and passes only if screening changed nothing.
type audioScreener struct {
	transcript   textScreener
	given, shown strings.Builder
	audio        []object
}

func newAudioScreener(t *turn) *audioScreener {
	return &audioScreener{transcript: textScreener{turn: t}}
}

// write returns what may be shown now of the transcript.
func (s *audioScreener) write(piece string) string {
	s.transcript.turn.hold(len(piece))
	shown := s.transcript.write(piece)
	s.given.WriteString(piece)
	s.shown.WriteString(shown)
	return shown
}

// end returns the rest of the transcript.
func (s *audioScreener) end() string {
	shown := s.transcript.end("")
	s.shown.WriteString(shown)
	return shown
}

func (s *audioScreener) holdAudio(piece object) {
	s.transcript.turn.hold(len(piece.JSON()))
	s.audio = append(s.audio, piece)
}

// releaseAudio returns the audio that may be played. It must come after end.
func (s *audioScreener) releaseAudio() []object {
	audio := s.audio
	s.audio = nil
	if s.given.String() != s.shown.String() {
		return nil
	}
	return audio
}

// screenAudio screens an object that has a whole transcript beside its audio's data.
func screenAudio(audio object, screenText func(string) string) object {
	given := audio.Text("transcript")
	shown := screenText(given)
	if shown == given {
		return audio
	}
	return with(with(audio, "transcript", shown), "data", "")
}

// withoutTokens drops what would spell out the text that has been masked.
func (t *turn) withoutTokens(o object, name string, empty any) object {
	if !has(o, name) || !t.screens {
		return o
	}
	return with(o, name, empty)
}
