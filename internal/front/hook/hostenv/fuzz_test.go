package hostenv

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// Whatever the variable holds, an event keeps its own members, and gains only the two that Annotate adds. What was not
// JSON does not become JSON.
func FuzzAnnotate(f *testing.F) {
	f.Add([]byte(`{"session_id":"s1","tool_name":"Bash"}`), "claude-code")
	f.Add([]byte(`{"session_id":"s2"}`), `x","tool_name":"Read`)
	f.Add([]byte(`{}`), "codex")
	f.Add([]byte(`["s1"]`), "codex")
	f.Add([]byte(`{"s1"`), "")
	f.Fuzz(func(t *testing.T, event []byte, launched string) {
		if strings.Contains(launched, "\x00") {
			return // no variable can hold that
		}
		t.Setenv(LaunchedVariable, launched)
		t.Setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
		t.Setenv("CLAUDE_CODE_SESSION_ID", "s1")
		t.Setenv("CLAUDE_PID", "none")
		annotated := Annotate("claude-code", bytes.Clone(event))
		if json.Valid(annotated) != json.Valid(event) {
			t.Fatalf("got %q", annotated)
		}
		var before, after map[string]json.RawMessage
		if json.Unmarshal(event, &before) != nil || json.Unmarshal(annotated, &after) != nil {
			return
		}
		if before[Launched] == nil && after[Launched] != nil {
			var got string
			if json.Unmarshal(after[Launched], &got) != nil || got != launched {
				t.Fatalf("the host is %s", after[Launched])
			}
			delete(after, Launched)
		}
		if before[Unattended] == nil && bytes.Contains(event, []byte(`"s1"`)) { // only the host's own session gains it
			delete(after, Unattended)
		}
		if !reflect.DeepEqual(before, after) {
			t.Fatalf("got %s", annotated)
		}
	})
}
