package recording

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func conversationsOf(files ...[]byte) (all []*Conversation) {
	var r Reader
	for i, file := range files {
		r.StartFile(string(rune('a' + i)))
		for line := range bytes.Lines(file) {
			whole, _ := r.Read("f:1", bytes.TrimSpace(line))
			all = append(all, whole...)
		}
	}
	return append(all, r.Rest()...)
}

func entriesOf(files ...[]byte) (entries []Entry) {
	for _, c := range conversationsOf(files...) {
		entries = append(entries, c.Entries()...)
	}
	return entries
}

func sample(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	testkit.Check(t, err)
	return data
}

// wantSummary checks the prompts, and the tool and folder of each call.
func wantSummary(t *testing.T, entries []Entry, want ...string) {
	t.Helper()
	var got []string
	for _, e := range entries {
		switch {
		case e.Invalid != nil:
			got = append(got, "unread")
		case e.Type == event.Prompt:
			got = append(got, e.Text)
		case e.Type == event.Call:
			got = append(got, e.Tool+e.Cwd)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestASubagentJoinsItsSessionAndOnlyTypedWordsArePrompts(t *testing.T) {
	session, subagent := sample(t, "testdata/claude-code/session.jsonl"), sample(t, "testdata/claude-code/subagent.jsonl")
	const root, sub = "/home/ann/project", "/home/ann/project/sub"
	wantSummary(t, entriesOf(subagent, session, session), "Read @sub/notes.txt and tell typed@example.com",
		"Bash"+root, "Bash"+sub, "Bash"+sub, "Agent"+sub, "Bash"+sub, "/compact", "/check argument@example.com", "/usage")
}

func TestWhatIsAddedToAUsersMessageIsNoPrompt(t *testing.T) {
	for _, message := range []string{
		`"content":"<system-reminder>x</system-reminder>eve</system-reminder>mine"`,
		`"content":[{"type":"text","text":"<bash-stdout>eve"},{"type":"text","text":"mine"}]`,
		`"content":[{"type":"document","source":{"type":"text","data":"eve"}},{"type":"text","text":"mine"}]`,
		`"content":[{"guardContent":{"text":{"text":"eve","qualifiers":["grounding_source"]}}},{"text":"mine"}]`,
		`"parts":[{"text":"<environment_context>eve</environment_context>"},{"text":"mine"}]`,
	} {
		wantSummary(t, entriesOf([]byte(`{"role":"user",`+message+`}`)), "mine")
	}
}

func TestACallThatCannotBeJudgedIsCounted(t *testing.T) {
	const span = `{"resourceSpans":[{"scopeSpans":[{"spans":[{"startTimeUnixNano":"1","attributes":[`
	for _, line := range []string{
		`[{"type":"web_search_call"}]`,
		`[{"role":"model","parts":[{"executable_code":{"code":"1"}}]}]`,
		span + `{"key":"gen_ai.operation.name","value":{"stringValue":"execute_tool"}}]}]}]}]}`,
		span + `{"key":"gen_ai.output.messages","value":{"stringValue":"[{\"role\":\"assis"}}]}]}]}]}`,
		span + `{"key":"ai.toolCall.name","value":{"stringValue":"pay"}}]}]}]}]}`,
	} {
		wantSummary(t, entriesOf([]byte(line)), "unread")
	}
}

// Any file gives events of known types, and no result is garbled on the way.
func FuzzRecording(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*/*") // the pattern is sound
	for _, path := range paths {
		f.Add(sample(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, e := range entriesOf(data) {
			if e.Type == "" || e.Result != nil && Limits.Check(e.Result) != nil {
				t.Fatalf("got %+v", e.Event)
			}
		}
	})
}

func TestAListOfFilesIsNotTakenForMedia(t *testing.T) {
	const listing = `[{"type":"file","name":"a.txt"}]`
	if got := resultOf(raw(listing)); string(got) != listing {
		t.Errorf("got %s", got)
	}
}
