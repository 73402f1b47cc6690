package decider

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// An answer that is accepted has the same verdict for encoding/json, and only a deny may speak against the call.
func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{
		`{"decision":"allow"}`, "\ufeff" + `{"decision":"ask","reason":"why","more":[1]}`, `{"decision":"allow","Decision":"deny"}`, `{"decision":"deny","toolAllowed":false}`,
		`{"decision":"allow","tool":"pay","arguments":{"n":1.0},"grant":["g"],"argumentsValid":true,"toolAllowed":true}`, `{"decision":"allow","grant":[]}`, `"allow"`,
	} {
		f.Add([]byte(seed))
	}
	call := Call{Event: &event.Event{Tool: "pay"}, Arguments: json.RawMessage(`{"n":1}`), Needs: [][]string{{"g"}}}
	f.Fuzz(func(t *testing.T, text []byte) {
		answer, err := call.read(text)
		if err != nil {
			return
		}
		theirs := event.Decision{Tool: call.Tool, Arguments: call.Arguments, Grant: []string{"g"}, ArgumentsValid: true, ToolAllowed: true}
		json.Unmarshal(bytes.TrimSpace(bytes.TrimPrefix(text, []byte(textfile.BOM))), &theirs)
		agrees := theirs.Tool == call.Tool && strictjson.Equal(theirs.Arguments, call.Arguments) && slices.Contains(theirs.Grant, "g") && theirs.ArgumentsValid && theirs.ToolAllowed
		if answer.Verdict != theirs.Verdict || answer.Verdict != event.Deny && (!agrees || answer.Verdict != event.Allow && answer.Verdict != event.Ask) {
			t.Fatalf("we read %+v, and encoding/json reads %+v", answer, theirs)
		}
	})
}
