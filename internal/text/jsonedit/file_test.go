package jsonedit

import (
	"strings"
	"testing"
)

func TestDeepNestingIsRefusedBeforeItIsParsed(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	many := strings.Repeat("[", 20_000)
	for name, c := range map[string]struct {
		member  string
		isValid bool
	}{
		"the deepest allowed":     {nested(maxDepth-1) + " // " + many + "\n", true},
		"brackets in a string":    {`"\"` + many + `"`, true},
		"brackets in a comment":   {"/* \n" + many + " */ 1", true},
		"many shallow values":     {"[" + strings.Repeat("{},", 20_000) + "]", true},
		"one level too many":      {nested(maxDepth), false},
		"millions of levels":      {strings.Repeat("[", 16_000_000), false},
		"closed only in a string": {strings.Repeat(`["]",`, 3_000_000), false},
	} {
		err := (&File{Original: []byte(`{"a": ` + c.member + "}")}).Parse()
		if c.isValid && err != nil || !c.isValid && (err == nil || !strings.Contains(err.Error(), "nested")) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnUnclosedCommentOrStringIsReadOnce(t *testing.T) {
	for _, rest := range []string{strings.Repeat("/*[] ", 20_000), `"` + strings.Repeat(`\"[]`, 20_000)} {
		if bracketOrSkipped().FindString(rest) != rest {
			t.Errorf("%.10s is not skipped to its end", rest)
		}
		if (&File{Original: []byte(`{"a": ` + rest)}).Parse() == nil {
			t.Errorf("%.10s is accepted", rest)
		}
	}
}
