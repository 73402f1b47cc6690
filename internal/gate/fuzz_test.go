package gate

import (
	"reflect"
	"testing"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// JSON is read alike in every format. Any other text is refused, stays as it is, or gives a value that JSON can hold.
func FuzzResultText(f *testing.F) {
	for _, text := range []string{
		`{"id": 1.50}`, "{\"id\": 1}\n{\"id\": 2}", "[{'id': None}]", "- id: 1\n  to: a", "Subject: Lunch",
		`{"a":1,"a":2}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		asJSON, notJSON := strictjson.Default.Parse([]byte(text))
		for _, format := range []string{"json", "yaml", "python", "auto"} {
			value, err := parseText(text, format, strictjson.Default)
			if notJSON == nil && (err != nil || !reflect.DeepEqual(value, asJSON)) {
				t.Fatalf("as %s, it is %#v (%v)", format, value, err)
			}
			if err != nil || value == text {
				continue
			}
			again, err := strictjson.Default.Parse(strictjson.Encode(value))
			if err != nil || !strictjson.Equal(strictjson.Encode(again), strictjson.Encode(value)) {
				t.Fatalf("as %s, it is %#v, which JSON cannot hold (%v)", format, value, err)
			}
		}
	})
}
