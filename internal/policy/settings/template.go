package settings

import (
	"errors"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// callerReference matches the escape $${, or else ${caller.FIELD}.
var callerReference = lazy.Regexp(`\$\$\{|\$\{caller\.([^{}\s]*)\}`)

// Template is a header's value, cut at each ${caller.FIELD}. It has one more text than it has fields.
type Template struct{ Texts, Fields []string }

// ParseTemplate cuts up a value as it was written, so that no variable's value can pass for a field.
func ParseTemplate(written string) (t Template, err error) {
	start := 0
	for _, match := range callerReference().FindAllStringSubmatchIndex(written, -1) {
		if match[2] < 0 {
			continue
		}
		field := written[match[2]:match[3]]
		claim, isClaim := strings.CutPrefix(field, "claims.")
		if field != "user" && field != "agent" && field != "grants" && (!isClaim || claim == "") {
			err = errors.New("a header can have ${caller.user}, ${caller.agent}, " +
				"${caller.grants} and ${caller.claims.NAME}")
		}
		t.Texts, t.Fields = append(t.Texts, written[start:match[0]]), append(t.Fields, field)
		start = match[1]
	}
	t.Texts = append(t.Texts, written[start:])
	return t, err
}
