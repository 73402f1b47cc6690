package classify

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Every definition has a class that does not change, and a name's words are all of its letters and digits.
func FuzzTool(f *testing.F) {
	f.Add("getHTTPStatus", "Sends a mail.", `{"properties": {"to": {"type": "array", "items": {"format": "email"}}}}`)
	f.Add("crm__check_out", "", `{"properties": {"a": {"$ref": "#"}, "amount": {"anyOf": [{"type": "number"}]}}}`)
	f.Fuzz(func(t *testing.T, name, description, schema string) {
		if got := split(name); strings.Join(got, "") != strings.Join(fields(name), "") {
			t.Fatalf("its words are %q", got)
		}
		head := strictjson.Encode(map[string]any{"name": name, "description": description})
		d, err := tooldef.Parse(fmt.Appendf(nil, `%s,"inputSchema":%s}`, head[:len(head)-1], schema))
		if err != nil {
			return
		}
		if first, second := Tool(d), Tool(d); !reflect.DeepEqual(first, second) {
			t.Fatalf("it is %+v, and then %+v", first, second)
		}
	})
}
