package recording

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file reads spans and log records in OTLP's JSON, by OpenTelemetry's conventions for generative AI.

var (
	// messageEvent matches the events in which the older conventions have one message each.
	messageEvent = lazy.Regexp(`^gen_ai\.(?:(user|assistant|tool)\.message|choice)$`)
	// callAttribute matches the attributes in which other conventions have a call.
	callAttribute = lazy.Regexp(`tool_calls\.\d|^ai\.toolCall\.|^(gen_ai\.)?tool\.name$`)
)

// span is what a span and its events say of a conversation.
type span struct {
	trace, parent, conversation string
	place                       string
	start, end                  uint64
	operation                   string
	tools                       raw
	input, output               []step
	hasAttributeMessages        bool
	call, result                *step // of execute_tool
	hasSignOfCall               bool
}

// traces collects spans. Those of one conversation may come in any order, and in several files.
type traces struct {
	spans []*span
	byID  map[[2]string]*span
	seen  map[string]bool // the spans and log records, since an exporter may send one again
}

// add reads one export, and returns how many of its spans and records tell of a conversation.
func (t *traces) add(place string, export object) (found int) {
	if t.byID == nil {
		t.byID, t.seen = map[[2]string]*span{}, map[string]bool{}
	}
	paths := [][3]string{{"resourceSpans", "scopeSpans", "spans"}, {"resourceLogs", "scopeLogs", "logRecords"}}
	for _, path := range paths {
		for _, resource := range objects(export.Get(path[0])) {
			for _, scope := range objects(resource.Get(path[1])) {
				for _, record := range objects(scope.Get(path[2])) {
					s := t.addRecord(place, record)
					if s.operation != "" || s.hasSignOfCall || s.input != nil || s.output != nil {
						found++
					}
				}
			}
		}
	}
	return found
}

// addRecord adds a span, or a log record to the span that it belongs to.
func (t *traces) addRecord(place string, record object) *span {
	id := [2]string{record.Text("traceId"), record.Text("spanId")}
	s := t.byID[id]
	if s == nil {
		s = &span{trace: cmp.Or(id[0], place), place: place}
		t.spans = append(t.spans, s)
	}
	if id[1] != "" {
		t.byID[id] = s
	}
	digest := strictjson.Digest(string(record.JSON()))
	if t.seen[digest] {
		return s
	}
	t.seen[digest] = true
	if !has(record, "startTimeUnixNano") {
		s.start = cmp.Or(s.start, nanos(record, "timeUnixNano"), nanos(record, "observedTimeUnixNano"))
		s.addEvent(record)
		return s
	}
	s.parent = record.Text("parentSpanId")
	s.start, s.end = nanos(record, "startTimeUnixNano"), nanos(record, "endTimeUnixNano")
	attributes := members(record.Get("attributes"))
	s.addAttributes(attributes)
	if s.operation == "execute_tool" {
		s.addExecution(attributes, open(record.Get("status")))
		return s
	}
	for _, e := range objects(record.Get("events")) {
		s.addEvent(e)
	}
	return s
}

func nanos(record object, name string) uint64 {
	n, _ := strconv.ParseUint(strings.Trim(string(record.Get(name)), `"`), 10, 64) // 0 if there is none
	return n
}

// members returns a list of keys and values as an object.
func members(list raw) (o object) {
	for _, pair := range objects(list) {
		o = append(o, strictjson.Member{Name: pair.Text("key"), Value: plain(open(pair.Get("value")))})
	}
	return o
}

// plain returns the JSON that an AnyValue stands for.
func plain(value object) raw {
	switch {
	case has(value, "kvlistValue"):
		return members(open(value.Get("kvlistValue")).Get("values")).JSON()
	case has(value, "arrayValue"):
		var list []raw
		for _, item := range objects(open(value.Get("arrayValue")).Get("values")) {
			list = append(list, plain(item))
		}
		return strictjson.Join(list)
	case has(value, "intValue"):
		return unquoted(value.Get("intValue"))
	case len(value) == 0:
		return raw("null")
	}
	return value[0].Value
}

// unquoted returns the JSON that a string holds, or else the value itself.
func unquoted(value raw) raw {
	text, _ := strictjson.String(value)
	text = strings.TrimSpace(text)
	if Limits.Check([]byte(text)) == nil {
		return raw(text)
	}
	return value
}

func (s *span) addAttributes(attributes object) {
	s.conversation = cmp.Or(attributes.Text("gen_ai.conversation.id"), s.conversation)
	s.operation = cmp.Or(attributes.Text("gen_ai.operation.name"), s.operation)
	if tools := unquoted(attributes.Get("gen_ai.tool.definitions")); len(items(tools)) > 0 {
		s.tools = tools
	}
	for _, m := range attributes {
		endsInCall := m.Name == "gen_ai.response.finish_reasons" && strings.Contains(string(m.Value), "tool")
		s.hasSignOfCall = s.hasSignOfCall || endsInCall || callAttribute().MatchString(m.Name)
	}
	if has(attributes, "gen_ai.input.messages") {
		s.input, s.hasAttributeMessages = readAttribute(attributes, "gen_ai.input.messages"), true
	}
	if has(attributes, "gen_ai.output.messages") {
		s.output = readAttribute(attributes, "gen_ai.output.messages")
	}
}

func readAttribute(attributes object, name string) []step {
	messages, err := Limits.Array(unquoted(attributes.Get(name)))
	if err != nil {
		return []step{
			{unread: fmt.Errorf("%s is no list of messages, and may have been cut at a limit of length", name)},
		}
	}
	return readEach(name, messages...)
}

// readEach reads the messages of an attribute or an event. One that cannot be read does not spoil the others.
func readEach(name string, messages ...raw) (all []step) {
	for _, message := range messages {
		steps, err := readMessage(message)
		if err != nil {
			steps = []step{{unread: fmt.Errorf("in %s, %w", name, err)}}
		}
		all = append(all, steps...)
	}
	return all
}

// addEvent adds a span's event or a log record.
func (s *span) addEvent(record object) {
	attributes := members(record.Get("attributes"))
	name := cmp.Or(record.Text("eventName"), record.Text("name"), attributes.Text("event.name"))
	match := messageEvent().FindStringSubmatch(name)
	if match == nil || s.hasAttributeMessages {
		s.addAttributes(attributes)
		return
	}
	message := open(unquoted(plain(open(record.Get("body")))))
	if message == nil {
		message = open(unquoted(attributes.Get("gen_ai.event.content")))
	}
	if match[1] == "" {
		answer := with(open(message.Get("message")), "role", "assistant")
		if calls := first(message, "tool_calls"); calls != nil { // the conventions have them in both places
			answer = answer.With("tool_calls", calls)
		}
		s.output = append(s.output, readEach(name, answer.JSON())...)
		return
	}
	if has(message, "id") {
		message = message.With("tool_call_id", message.Get("id"))
	}
	s.input = append(s.input, readEach(name, with(message, "role", match[1]).JSON())...)
}

// addExecution reads an execute_tool span.
func (s *span) addExecution(attributes, status object) {
	id, tool := attributes.Text("gen_ai.tool.call.id"), attributes.Text("gen_ai.tool.name")
	s.call = &step{Piece: history.Piece{Kind: history.Call, ID: id, Tool: tool}}
	s.call.Value = unquoted(first(attributes, "gen_ai.tool.call.arguments"))
	result := history.Piece{Kind: history.Result, Value: unquoted(attributes.Get("gen_ai.tool.call.result"))}
	if code := string(status.Get("code")); code == "2" || code == `"STATUS_CODE_ERROR"` ||
		has(attributes, "error.type") {
		result.Outcome = history.Failed
	}
	if result.Value == nil && result.Outcome == history.Failed {
		result.Value = encode(status.Text("message"))
	}
	if result.Value != nil { // or else the next request may have it
		s.result = &step{Piece: result}
	}
}
