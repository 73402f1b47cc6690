package recording

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/event/history"
)

// This file joins spans into conversations. Each request repeats the history before it, and a call may stand in the
// model's answer, in a span of its own and in its agent's span, so each step is taken only where it is first seen.

// maxNesting bounds the search for a span's ancestors, which a damaged file may make a circle of.
const maxNesting = 1000

var errNoContent = errors.New("the trace has calls, but not in gen_ai.input.messages, gen_ai.output.messages or " +
	"execute_tool spans; have the instrumentation capture content")

// conversations returns one for each gen_ai.conversation.id, and for each trace that has none.
func (t *traces) conversations() (found []*Conversation) {
	slices.SortStableFunc(t.spans, func(a, b *span) int { return cmp.Compare(a.start, b.start) })
	names := map[string]string{} // by trace
	for _, s := range t.spans {
		names[s.trace] = cmp.Or(names[s.trace], s.conversation)
	}
	var all []*timeline
	byName := map[string]*timeline{}
	for _, s := range t.spans {
		isDelegated := t.isDelegated(s)
		name := cmp.Or(names[s.trace], s.trace)
		if !isDelegated {
			name = cmp.Or(s.conversation, name)
		}
		if byName[name] == nil {
			byName[name] = &timeline{
				Conversation: Conversation{Name: name, Place: s.place}, seen: map[string]*tracedCall{},
			}
			all = append(all, byName[name])
		}
		byName[name].schedule(s, isDelegated)
	}
	for _, line := range all {
		slices.SortStableFunc(line.moments, func(a, b moment) int { return cmp.Compare(a.time, b.time) })
		for _, m := range line.moments {
			line.place = m.place
			m.add()
		}
		if line.steps != nil || line.suspicion != nil {
			found = append(found, &line.Conversation)
		}
	}
	return found
}

// isDelegated reports whether a span is part of a tool's run, or of an agent's that another agent started. Its prompts
// are then a model's or a program's, and not the user's.
func (t *traces) isDelegated(s *span) bool {
	isInAgent := false
	for range maxNesting {
		isInAgent = isInAgent || s.operation == "invoke_agent"
		s = t.byID[[2]string{s.trace, s.parent}]
		if s == nil {
			return false
		}
		if s.call != nil || isInAgent && s.operation == "invoke_agent" {
			return true
		}
	}
	return true
}

// timeline builds one conversation.
type timeline struct {
	Conversation
	moments []moment
	place   string // of the moment that is being added
	tools   string // the latest list
	// seen has each step, by its identity and by how many equal ones precede it in a history. Only a call has a value.
	seen    map[string]*tracedCall
	waiting []*tracedCall
	calls   int
}

type moment struct {
	time  uint64
	place string
	add   func()
}

type tracedCall struct {
	step
	id                     string // in the conversation, where every call has one
	isExecuted, isAnswered bool
	isInHistory            bool
}

// schedule notes when to add each part of a span. An agent's output tells of its whole run, so it comes last.
func (l *timeline) schedule(s *span, isDelegated bool) {
	if s.hasSignOfCall {
		l.suspicion = errNoContent
	}
	at := func(time uint64, add func()) { l.moments = append(l.moments, moment{max(time, s.start), s.place, add}) }
	if s.call != nil {
		var call *tracedCall
		at(s.start, func() { call = l.execute(*s.call) })
		if s.result != nil {
			at(s.end, func() { l.answer(call, *s.result) })
		}
		return
	}
	at(s.start, func() {
		l.addTools(s.tools)
		l.addHistory(s.input, isDelegated)
	})
	answered := s.start
	if s.operation == "invoke_agent" || s.operation == "invoke_workflow" {
		answered = s.end
	}
	at(answered, func() { l.addHistory(slices.Concat(s.input, s.output), isDelegated) })
}

func (l *timeline) append(s step) {
	s.place = l.place
	l.steps = append(l.steps, s)
}

func (l *timeline) addTools(tools raw) {
	if tools != nil && string(tools) != l.tools {
		l.tools = string(tools)
		l.append(step{tools: tools})
	}
}

// addHistory adds the steps of a history that are new.
func (l *timeline) addHistory(steps []step, isDelegated bool) {
	equal := map[string]int{}
	var calls []*tracedCall // those of this history that it has not answered yet
	for _, s := range steps {
		if s.is(history.Result) {
			calls = l.addResult(calls, s)
			continue
		}
		identity := s.identity()
		equal[identity]++
		key := fmt.Sprint(identity, equal[identity])
		call, isSeen := l.seen[key]
		switch {
		case isSeen, isDelegated && s.is(history.Prompt):
		case s.is(history.Call):
			call = l.findOrOpen(s, func(c *tracedCall) bool { return !c.isInHistory })
			call.isInHistory, call.ID = true, cmp.Or(s.ID, call.ID) // its result has the history's id
			l.seen[key] = call
		default:
			l.seen[key] = nil
			l.append(s)
		}
		if call != nil {
			calls = append(calls, call)
		}
	}
}

// addResult gives a result to its call, and returns the other calls. A history that is trimmed may lack the call.
func (l *timeline) addResult(calls []*tracedCall, result step) []*tracedCall {
	isOwn := func(c *tracedCall) bool { return result.ID == "" || c.ID == result.ID }
	if i := slices.IndexFunc(calls, isOwn); i >= 0 {
		l.answer(calls[i], result)
		return slices.Delete(calls, i, i+1)
	}
	if i := slices.IndexFunc(l.waiting, func(c *tracedCall) bool { return !c.isAnswered && isOwn(c) }); i >= 0 {
		l.answer(l.waiting[i], result)
	}
	return calls
}

// findOrOpen returns the call that a step tells of again, among those that isFree accepts, or else adds it.
func (l *timeline) findOrOpen(s step, isFree func(*tracedCall) bool) *tracedCall {
	isDone := func(c *tracedCall) bool { return c.isAnswered && c.isExecuted && c.isInHistory }
	l.waiting = slices.DeleteFunc(l.waiting, isDone)
	hasSameID := func(c *tracedCall) bool { return s.ID != "" && c.ID == s.ID }
	hasSameArguments := func(c *tracedCall) bool { // some frameworks give a span an id of their own, or none
		if s.Value == nil {
			return s.ID == "" || c.ID == ""
		}
		return c.withoutID().identity() == s.withoutID().identity()
	}
	for _, isSame := range []func(*tracedCall) bool{hasSameID, hasSameArguments} {
		i := slices.IndexFunc(l.waiting, func(c *tracedCall) bool { return isFree(c) && c.Tool == s.Tool && isSame(c) })
		if i >= 0 {
			return l.waiting[i]
		}
	}
	l.calls++
	call := &tracedCall{step: s, id: cmp.Or(s.ID, fmt.Sprint("unnamed-", l.calls))}
	l.waiting = append(l.waiting, call)
	s.ID = call.id
	l.append(s)
	return call
}

func (s step) withoutID() step {
	s.ID = ""
	return s
}

// execute returns the call of an execute_tool span.
func (l *timeline) execute(s step) *tracedCall {
	known := len(l.steps)
	call := l.findOrOpen(s, func(c *tracedCall) bool { return !c.isExecuted })
	call.isExecuted = true
	if len(l.steps) > known && s.Value == nil {
		l.steps[known].unread = fmt.Errorf("the span of a call to %.60q has no gen_ai.tool.call.arguments; "+
			"have the instrumentation capture content", s.Tool)
		call.isAnswered, call.isInHistory = true, true
	}
	return call
}

func (l *timeline) answer(call *tracedCall, result step) {
	if !call.isAnswered {
		call.isAnswered, result.ID = true, call.id
		l.append(result)
	}
}
