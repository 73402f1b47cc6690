package decider

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/schemas"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Call is what a decider is asked about.
type Call struct {
	*event.Event
	Arguments json.RawMessage // as they would run
	Needs     policy.Grants
}

// Answer is what it says.
type Answer struct {
	Verdict event.Verdict
	Reason  string
}

func (c Call) event() []byte {
	text, _ := strictjson.Marshal(map[string]any{ // each part has been read as JSON
		"tool_call": map[string]any{"name": c.Tool, "args": c.Arguments},
		"caller":    c.Caller, "session": c.Session, "cwd": c.Cwd,
	})
	return append(text, '\n')
}

type form struct {
	*schema.Schema
	fields []string
}

// answerForm is a decision's schema, with only `decision` required, and `reason` as free text.
var answerForm = sync.OnceValues(func() (f form, err error) {
	var published map[string]any
	if err := strictjson.Unmarshal(schemas.Decision, &published); err != nil {
		return f, err
	}
	fields := published["properties"].(map[string]any)
	fields["reason"] = map[string]any{"type": []any{"string", "null"}}
	fields["decision"] = map[string]any{"enum": []any{string(event.Allow), string(event.Deny), string(event.Ask)}}
	f.fields = slices.Collect(maps.Keys(fields))
	f.Schema, err = schema.Compile(map[string]any{
		"type": "object", "required": []any{"decision"}, "properties": fields, "$defs": published["$defs"],
	})
	return f, err
})

func (c Call) read(text []byte) (Answer, error) {
	form, err := answerForm()
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte(textfile.BOM)))
	if err != nil {
		return Answer{}, err
	} else if len(text) == 0 {
		return Answer{}, errors.New(`it answered nothing; it must print {"decision":"allow"}, "deny" or "ask"`)
	}
	members, err := strictjson.Default.Object(text)
	if err == nil {
		value, unread := strictjson.Default.Parse(text)
		err = errors.Join(unread, members.ExactKeys(form.fields...), form.Validate(value))
	}
	if err != nil {
		return Answer{}, fmt.Errorf("its answer is no decision: %w", err)
	}
	answer := Answer{event.Verdict(members.Text("decision")), hint.Clip(members.Text("reason"), 1000)}
	if field := c.contradiction(members); field != "" && answer.Verdict != event.Deny {
		return Answer{}, fmt.Errorf("its answer is %s, but its %q does not agree with that", answer.Verdict, field)
	}
	return answer, nil
}

// contradiction names a field that speaks against this call, or of another.
func (c Call) contradiction(members strictjson.Object) string {
	for _, m := range members {
		agrees := true
		switch m.Name {
		case "argumentsValid", "toolAllowed":
			agrees = string(m.Value) == "true"
		case "tool":
			agrees = members.Text("tool") == c.Tool
		case "arguments":
			agrees = strictjson.Equal(m.Value, c.Arguments)
		case "grant":
			var held []string
			agrees = strictjson.Unmarshal(m.Value, &held) == nil && c.Needs.Admits(held)
		}
		if !agrees {
			return m.Name
		}
	}
	return ""
}
