package recording

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// This file reads Claude Code's transcripts, and its output with --output-format stream-json, into the events that its
// hook would have sent.

// slashCommand matches how a transcript writes a command that the user typed.
var slashCommand = lazy.Regexp(`(?s)^\s*(?:<command-message>.*?</command-message>\s*)?` +
	`<command-name>(.*?)</command-name>(?:.*?<command-args>(.*)</command-args>)?`)

func isClaudeLine(line object) bool {
	hasID := first(line, "sessionId", "leafUuid", "snapshot") != nil || has(line, "session_id") && has(line, "uuid")
	return hasID && has(line, "type") && !has(line, "role") && !has(line, "messages")
}

// claudeSessions collects lines by their session. A subagent has a file of its own, and the session of its parent.
type claudeSessions struct {
	all  []*claudeSession
	byID map[string]*claudeSession
}

type claudeSession struct {
	Conversation
	lines []claudeLine
	seen  map[string]bool      // the lines' ids, since a resumed session may repeat them
	times map[string]time.Time // the latest of each file
	cwd   string
}

type claudeLine struct {
	time  time.Time
	steps []step
}

func (all *claudeSessions) find(id, place string) *claudeSession {
	if all.byID == nil {
		all.byID = map[string]*claudeSession{}
	}
	if all.byID[id] == nil {
		s := &claudeSession{seen: map[string]bool{}, times: map[string]time.Time{}}
		s.Conversation = Conversation{Name: id, Place: place, Host: "claude-code"}
		all.byID[id], all.all = s, append(all.all, s)
	}
	return all.byID[id]
}

func (all *claudeSessions) add(file, place string, line object) error {
	s := all.find(cmp.Or(line.Text("sessionId"), line.Text("session_id"), file), place)
	s.cwd = cmp.Or(line.Text("cwd"), s.cwd)
	message, id := claudeMessage(line), line.Text("uuid")
	if message == nil || s.seen[id] {
		return nil
	}
	s.seen[id] = id != ""
	if open(message).Get("content") == nil {
		return errors.New(`it looks like a line of Claude Code's, but has no "message" with a "content"`)
	}
	steps, err := readMessage(message)
	if err != nil {
		return err
	}
	var kept []step
	for _, read := range steps {
		if hooked, isSeen := asHookSees(read, line); isSeen {
			hooked.place, hooked.cwd = place, s.cwd
			kept = append(kept, hooked)
		}
	}
	// A file's own order holds, whatever its times say.
	if at, err := time.Parse(time.RFC3339, line.Text("timestamp")); err == nil && at.After(s.times[file]) {
		s.times[file] = at
	}
	s.lines = append(s.lines, claudeLine{s.times[file], kept})
	return nil
}

// claudeMessage returns a line's message, or nil. What the user types while the model works is kept as an attachment.
func claudeMessage(line object) raw {
	attached := open(line.Get("attachment"))
	switch kind := line.Text("type"); {
	case kind == "user", kind == "assistant":
		return with(open(line.Get("message")), "role", kind).JSON()
	case attached.Text("type") == "queued_command" && attached.Text("commandMode") == "prompt" && isTyped(attached):
		return encode(fields{"role": "user", "content": attached.Get("prompt")})
	}
	return nil
}

// isTyped reports whether a line's prompt came from the user, and not from Claude Code, a subagent's parent or a peer.
func isTyped(line object) bool {
	flags := []string{"isMeta", "isSynthetic", "isSidechain", "isCompactSummary", "isVisibleInTranscriptOnly"}
	for _, flag := range flags {
		if string(line.Get(flag)) == "true" {
			return false
		}
	}
	users := []string{"", "human", "user", "typed", "queued", "sdk", "suggestion_accepted"}
	return !has(line, "parent_tool_use_id") &&
		first(line, "toolUseResult", "tool_use_result", "sourceToolUseID") == nil &&
		slices.Contains(users, open(line.Get("origin")).Text("kind")) &&
		slices.Contains(users, line.Text("promptSource"))
}

// asHookSees returns a step as the hook is told of it, and whether it is.
func asHookSees(s step, line object) (step, bool) {
	switch {
	case s.is(history.Prompt):
		if command := slashCommand().FindStringSubmatch(s.Text); command != nil {
			s.Text = strings.TrimSpace(command[1] + " " + command[2])
		}
		return s, isTyped(line)
	case s.is(history.Call):
		if name, isMCP := strings.CutPrefix(s.Tool, "mcp__"); isMCP && strings.Contains(name, "__") {
			s.Tool = name
		}
	case s.is(history.Result):
		return withToolsOwnResult(s, first(line, "toolUseResult", "tool_use_result")), true
	}
	return s, s.is(history.Call) || s.unread != nil
}

// withToolsOwnResult puts what a tool returned in place of the text that the model was shown.
func withToolsOwnResult(s step, returned raw) step {
	if returned == nil || s.Outcome == history.Failed {
		return s
	}
	s.Value = returned
	result := open(returned)
	if has(result, "structuredContent") {
		s.Value = result.Get("structuredContent")
	} else if slices.ContainsFunc(objects(result.Get("content")), isText) {
		s.Value = result.Get("content")
	}
	if string(result.Get("interrupted")) == "true" || result.Text("backgroundTaskId") != "" {
		s.Outcome = history.Unclear
	}
	return s
}

func (all *claudeSessions) conversations() (found []*Conversation) {
	for _, s := range all.all {
		slices.SortStableFunc(s.lines, func(a, b claudeLine) int { return a.time.Compare(b.time) })
		for _, line := range s.lines {
			s.steps = append(s.steps, line.steps...)
		}
		if len(s.lines) > 0 {
			found = append(found, &s.Conversation)
		}
	}
	return found
}
