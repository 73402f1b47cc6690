package strictjson

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var storedOptions = jsonv2.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv1.ReportErrorsWithLegacySemantics(false), // or it would read the text twice
	jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
		jsonv2.UnmarshalFromFunc(keepNumbers[any]),
		jsonv2.UnmarshalFromFunc(readNumber),
	)),
)

// keepNumbers leaves a value to Unmarshal, since only that knows json.Number.
func keepNumbers[T any](decoder *jsontext.Decoder, target *T) error {
	value, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	return Unmarshal(value, target)
}

// readNumber is keepNumbers for a json.Number, which needs no decoder of its own if it is a number.
func readNumber(decoder *jsontext.Decoder, target *json.Number) error {
	if decoder.PeekKind() != '0' {
		return keepNumbers(decoder, target)
	}
	value, err := decoder.ReadValue()
	*target = json.Number(value)
	return err
}

// UnmarshalStored is Unmarshal for what Marshal wrote.
// It is about three times as fast, and its errors are not for users.
func UnmarshalStored(data []byte, v any) error { return jsonv2.Unmarshal(data, v, storedOptions) }
