// Package wire reads events from JSON.
package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// MaxName bounds an id, a session, an agent and a user.
const MaxName = 1000

var (
	commonKeys = []string{"type", "id", "session", "caller"}
	typeKeys   = map[event.Type][]string{
		event.Call:    {"tool", "arguments", "cwd", "nonce", "invocation", "defaults"},
		event.Run:     {"tool", "arguments", "cwd"},
		event.Result:  {"result", "text", "error", "timeout", "restarted", "tool"},
		event.Prompt:  {"text"},
		event.Reply:   {"text"},
		event.Tools:   {"tools"},
		event.Confirm: {"approval", "approved", "remember", "text"},
	}
)

// IsEventType reports whether an event may have this type.
func IsEventType(name string) bool { return typeKeys[event.Type(name)] != nil }

// Decoder reads events.
type Decoder struct {
	Sizes strictjson.Options
	// For an event that names none.
	Caller  event.Caller
	Session string
	// Vouch, if set, turns the caller that an event claims into the one that it gets.
	Vouch func(event.Caller) (event.Caller, error)
}

// Decode reads one event. If that fails, the event has Invalid set, and as
// much of its id and tool as could be found.
func (d *Decoder) Decode(data []byte) *event.Event {
	members, err := d.open(data)
	if err != nil {
		return d.invalid(strictjson.Skim(data), err)
	}
	e := &event.Event{Type: event.Call, Caller: d.Caller, Session: d.Session}
	if err := d.fill(e, members); err != nil {
		return d.invalid(members, err)
	}
	return e
}

// DecodeLine is Decode for a message of a stream.
func (d *Decoder) DecodeLine(line Line) *event.Event {
	if line.Data == nil {
		return d.invalid(line.Skimmed, d.Sizes.TooLarge())
	}
	return d.Decode(line.Data)
}

// invalid returns the event for a message that cannot be decoded, with what was found of it.
func (d *Decoder) invalid(found strictjson.Object, err error) *event.Event {
	e := &event.Event{
		Type: event.Type(found.Text("type")), Tool: found.Text("tool"), Caller: d.Caller,
		Session: d.Session, Invalid: err,
	}
	if typeKeys[e.Type] == nil || e.Type == event.Run {
		e.Type = event.Call
	}
	if id := found.ID(); len(id) <= MaxName {
		e.ID = id
	}
	// Whatever can be read of these says whose event it was. Nothing is allowed on them.
	_ = name(&e.Session, "session", found.Get("session"))
	if raw := found.Get("caller"); raw != nil {
		e.Caller, err = d.caller(raw)
		if err != nil && d.Vouch != nil {
			e.Caller = d.Caller
		}
	}
	return e
}

func (d *Decoder) caller(raw json.RawMessage) (event.Caller, error) {
	claimed, err := DecodeCaller(raw, d.Sizes)
	if err != nil || d.Vouch == nil {
		return claimed, err
	}
	return d.Vouch(claimed)
}

// open splits a message into its members, or says in plain words why it cannot.
func (d *Decoder) open(data []byte) (strictjson.Object, error) {
	members, err := d.Sizes.Object(data)
	switch {
	case err == nil, len(data) > d.Sizes.Bytes, errors.Is(err, strictjson.ErrTooManyValues):
		return members, err
	case !utf8.Valid(data):
		return nil, errors.New("it is not UTF-8 text; save or send it as UTF-8")
	case strictjson.Kind(data) == "an array":
		return nil, errors.New("it is an array; send each event as an object on its own line")
	}
	// Text that was cut inside a surrogate pair is harmless anywhere but in a call.
	loose, looseErr := d.Sizes.Loose().Object(data)
	kind := event.Type(loose.Text("type"))
	if looseErr == nil && typeKeys[kind] != nil && kind != event.Call && kind != event.Run {
		return loose, nil
	}
	return nil, err
}

// fill sets an event's fields, and checks that it has those which its type needs.
func (d *Decoder) fill(e *event.Event, members strictjson.Object) error {
	if err := text((*string)(&e.Type), "type", members.Get("type")); err != nil {
		return err
	}
	own, ok := typeKeys[e.Type]
	if !ok {
		types := []string{"call", "result", "prompt", "reply", "tools", "confirm", "run"}
		return fmt.Errorf("this version has no event of type %.40q%s", e.Type, hint.Choices(string(e.Type), types))
	}
	for _, m := range members {
		if !slices.Contains(own, m.Name) && !slices.Contains(commonKeys, m.Name) {
			return fmt.Errorf("a %s event has no field %.40q%s",
				e.Type, m.Name, hint.Choices(m.Name, slices.Concat(own, commonKeys)))
		}
		if err := d.field(e, m.Name, m.Value); err != nil {
			return err
		}
	}
	hasText := !strictjson.IsAbsent(members.Get("text"))
	switch {
	case e.Type == event.Run:
		e.Type, e.Run = event.Call, true
	case e.Type == event.Result && strictjson.IsAbsent(e.Result) && hasText:
		e.Result, e.Text = members.Get("text"), ""
	case e.Type == event.Confirm && (e.Approval == "" || strictjson.IsAbsent(members.Get("approved"))):
		return errors.New(`a confirm event needs "approval", and "approved" as true or false`)
	case e.Type == event.Tools && e.Tools == nil, (e.Type == event.Prompt || e.Type == event.Reply) && !hasText:
		return fmt.Errorf("a %s event needs %q", e.Type, own[0])
	}
	return nil
}

func (d *Decoder) field(e *event.Event, key string, raw json.RawMessage) (err error) {
	switch key {
	case "id":
		if kind := strictjson.Kind(raw); (kind == "a string" || kind == "a number") && len(raw) <= MaxName {
			e.ID = raw
		} else if !strictjson.IsAbsent(raw) {
			return fmt.Errorf(`"id" must be a string or a number, of at most %d bytes`, MaxName)
		}
	case "session":
		return name(&e.Session, key, raw)
	case "caller":
		if !strictjson.IsAbsent(raw) {
			e.Caller, err = d.caller(raw)
		}
	case "tool":
		return text(&e.Tool, key, raw)
	case "cwd":
		return text(&e.Cwd, key, raw)
	case "nonce":
		return name(&e.Nonce, key, raw)
	case "invocation":
		return name(&e.Invocation, key, raw)
	case "text":
		return text(&e.Text, key, raw)
	case "approval":
		return name(&e.Approval, key, raw)
	case "remember":
		return name(&e.Remember, key, raw)
	case "approved":
		return flag(&e.Approved, key, raw)
	case "error":
		return flag(&e.Failed, key, raw)
	case "timeout":
		return flag(&e.Timeout, key, raw)
	case "restarted":
		return flag(&e.Restarted, key, raw)
	case "defaults":
		if !strictjson.IsAbsent(raw) {
			e.Defaults = raw
			_, err = d.Sizes.Object(raw)
		}
	case "arguments":
		e.Arguments = raw
	case "result":
		e.Result = raw
		err = d.Sizes.Loose().Check(raw)
	case "tools":
		e.Tools = raw
	}
	return err
}

func text(to *string, key string, raw json.RawMessage) error {
	if strictjson.IsAbsent(raw) {
		return nil
	}
	value, ok := strictjson.String(raw)
	if !ok {
		return fmt.Errorf("%q must be a string, not %s", key, strictjson.Kind(raw))
	}
	*to = value
	return nil
}

func name(to *string, key string, raw json.RawMessage) error {
	if len(raw) > MaxName {
		return fmt.Errorf("%q is longer than the limit of %d bytes", key, MaxName)
	}
	if string(raw) == `""` {
		return nil
	}
	return text(to, key, raw)
}

func flag(to *bool, key string, raw json.RawMessage) error {
	*to = string(raw) == "true"
	if !*to && string(raw) != "false" && !strictjson.IsAbsent(raw) {
		return fmt.Errorf("%q must be true or false, not %s", key, strictjson.Kind(raw))
	}
	return nil
}
