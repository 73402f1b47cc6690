package model

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// newTurn returns a turn of a new session, whose policy allows the tool `look`.
func newTurn(t *testing.T) *turn {
	dir := testkit.Files(t, "p.yaml", "version: 1\ntools: {look: {schema: true}}")
	p, err := policy.Load(filepath.Join(dir, "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	g, err := gate.Open(t.Context(), p, gate.Config{State: store.InMemory})
	testkit.Check(t, err)
	t.Cleanup(func() { g.Close() })
	return &turn{gate: g.Gate, session: "s", r: &web.Request{Request: httptest.NewRequest("POST", "/", nil)}}
}

func TestTheLimitOfEarlierMessages(t *testing.T) {
	for count, want := range map[int]bool{64: true, 65: false} {
		var pieces []piece
		for i := range count {
			pieces = append(pieces, piece{Piece: history.Piece{Kind: history.Prompt, Text: fmt.Sprint(i)}}, piece{Piece: history.Piece{Kind: history.Turn}})
		}
		pieces = append(pieces, piece{Piece: history.Piece{Kind: history.Prompt, Text: "the latest"}})
		testkit.Check(t, newTurn(t).markPrompts(pieces))
		if isReported := pieces[0].mark != ""; isReported != want || pieces[2].mark == "" {
			t.Errorf("of %d earlier messages, the first two have the marks %q and %q", count, pieces[0].mark, pieces[2].mark)
		}
	}
}

func TestTheLimitOfLateResults(t *testing.T) {
	turn := newTurn(t)
	call := turn.event(event.Call, "0")
	call.Tool = "look"
	turn.gate.Handle(t.Context(), call)
	for count, want := range map[int]bool{64: true, 65: false} {
		var pieces []piece
		for i := range count {
			pieces = append(pieces, piece{Piece: history.Piece{Kind: history.Result, ID: fmt.Sprint(i), Tool: "look"}})
		}
		if late, err := turn.lateResults(pieces, count); err != nil || late[0] != want {
			t.Errorf("the first of %d results is reported: %v, %v", count, late[0], err)
		}
	}
}
