package strictjson

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

func TestStoredValuesDecodeAsOthersDo(t *testing.T) {
	type row struct {
		Any    any             `json:"any"`
		List   []any           `json:"list"`
		Map    map[string]any  `json:"map"`
		Number json.Number     `json:"number"`
		Raw    json.RawMessage `json:"raw"`
		Bytes  []byte          `json:"bytes"`
		Span   [2]int64        `json:"span"`
		Wait   time.Duration   `json:"wait"`
		Time   time.Time       `json:"time"`
		Text   *string         `json:"text"`
	}
	for _, text := range []string{
		`{"any":0.1000000000000000000001,"list":[1e400,null,{"a":[12345678901234567890]}],"map":{"a":1.10,"b":null},"number":1.50}`,
		`{"raw":{"a": 1.0,"a":2},"bytes":"AAE=","span":[1,2],"wait":5,"time":"2026-01-01T00:00:00.5Z","text":"\u0000\ud800","other":1}`,
		`{"any":null,"list":[],"map":null,"number":null,"raw":null,"text":null}`,
		`{"number":-1e400}`,
		`{"number":"12"}`,
	} {
		var got, want row
		if err := UnmarshalStored([]byte(text), &got); err != nil || Unmarshal([]byte(text), &want) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v: %v", text, got, want, err)
		}
	}
	if UnmarshalStored([]byte(`{"wait":"x"}`), new(row)) == nil {
		t.Error("a value of the wrong type passed")
	}
}
