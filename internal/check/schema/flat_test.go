package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func TestOnlySmallSchemasOfPropertiesGoWithoutGuards(t *testing.T) {
	wide := func(subschemas int) string {
		var members []string
		for i := range subschemas - 1 {
			members = append(members, fmt.Sprintf(`"p%d": {}`, i))
		}
		return `{"properties": {` + strings.Join(members, ",") + `}}`
	}
	for _, c := range []struct {
		text   string
		isFlat bool
	}{
		{`{"properties": {"a": {"properties": {"b": {"enum": [1]}}}}, "additionalProperties": false}`, true},
		{wide(maxFlat), true},
		{wide(maxFlat + 1), false},
		{`{"properties": {"a": {"$ref": "#"}}}`, false},
		{`{"properties": {"a": {"items": {}}}}`, false},
		{`{"properties": {"a": {"anyOf": [{}]}}}`, false},
		{`{"patternProperties": {"a": {}}}`, false},
		{`{"additionalProperties": {"type": "string"}}`, false},
	} {
		document, err := strictjson.Default.Parse([]byte(c.text))
		if err != nil {
			t.Fatal(err)
		}
		s, err := Compile(document)
		if err != nil {
			t.Fatal(err)
		}
		if s.isFlat != c.isFlat {
			t.Errorf("%s: isFlat is %v", c.text, s.isFlat)
		}
	}
}
