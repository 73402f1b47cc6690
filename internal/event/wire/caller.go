package wire

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var nameForm = fmt.Sprintf("a string of at most %d bytes", MaxName)

// callerForms says what each field of a caller must be.
var callerForms = map[string]string{
	"agent": nameForm, "user": nameForm, "grants": "an array of strings", "claims": "an object",
}

// DecodeCaller reads a caller.
func DecodeCaller(raw json.RawMessage, sizes strictjson.Options) (c event.Caller, err error) {
	if kind := strictjson.Kind(raw); kind != "an object" {
		if err := sizes.Check(raw); err != nil {
			return c, fmt.Errorf("in the caller, %w", err)
		}
		return c, fmt.Errorf("the caller must be an object, not %s", kind)
	}
	var wrongField error
	err = sizes.ParseMembers(raw, func(key string, value any) {
		if wrongField == nil {
			wrongField = setField(&c, key, value)
		}
	})
	if err != nil {
		return event.Caller{}, fmt.Errorf("in the caller, %w", err)
	}
	if wrongField != nil {
		return event.Caller{}, wrongField
	}
	return c, nil
}

// setField sets one field of a caller. Null leaves it empty.
func setField(c *event.Caller, key string, value any) error {
	var ok bool
	switch key {
	case "agent":
		c.Agent, ok = shortString(value)
	case "user":
		c.User, ok = shortString(value)
	case "grants":
		c.Grants, ok = stringList(value)
	case "claims":
		c.Claims, ok = value.(map[string]any)
	default:
		return fmt.Errorf("a caller has no field %.40q%s",
			key, hint.Choices(key, slices.Sorted(maps.Keys(callerForms))))
	}
	if !ok && value != nil {
		return fmt.Errorf("the caller's %q must be %s", key, callerForms[key])
	}
	return nil
}

func shortString(value any) (string, bool) {
	text, ok := value.(string)
	return text, ok && len(text) <= MaxName
}

func stringList(value any) ([]string, bool) {
	items, ok := value.([]any)
	list := make([]string, len(items))
	for i := 0; ok && i < len(items); i++ {
		list[i], ok = items[i].(string)
	}
	return list, ok
}
