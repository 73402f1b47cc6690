package schema

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"math/big"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var (
	// textFormats are checked in strings, all but `byte` by the validator itself.
	textFormats = []string{
		"byte", "date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "iri",
		"iri-reference", "json-pointer",
		"period", "regex", "relative-json-pointer", "semver", "time", "uri", "uri-reference", "uri-template", "uuid",
	}
	// integerFormats are checked in numbers.
	integerFormats = map[string]*integerRange{
		"int8": {math.MinInt8, math.MaxInt8}, "uint8": {0, math.MaxUint8},
		"int16": {math.MinInt16, math.MaxInt16}, "uint16": {0, math.MaxUint16},
		"int32": {math.MinInt32, math.MaxInt32}, "uint32": {0, math.MaxUint32},
		"int64": {math.MinInt64, math.MaxInt64}, "uint64": {0, math.MaxUint64}, "uint": {0, math.MaxUint64},
	}
	// openFormats rule out no value. They come from OpenAPI, Gemini and form builders.
	openFormats = []string{
		"binary", "double", "enum", "float", "html", "markdown", "multiline", "password", "text", "textarea",
	}
)

// assertAll makes a compiler check the keywords that the standard lets it take for annotations.
func assertAll(compiler *jsonschema.Compiler) {
	compiler.AssertFormat()
	compiler.AssertContent()
	for name, bounds := range integerFormats {
		compiler.RegisterFormat(integerFormat(name, bounds))
	}
	compiler.RegisterFormat(&jsonschema.Format{Name: "byte", Validate: func(value any) error {
		text, _ := value.(string)
		_, err := base64.StdEncoding.DecodeString(text)
		return err
	}})
	compiler.RegisterContentMediaType(&jsonschema.MediaType{
		Name:          "application/json",
		Validate:      checkJSON,
		UnmarshalJSON: readJSONContent,
	})
}

func checkJSON(text []byte) error { return json.Unmarshal(text, new(json.RawMessage)) }

// readJSONContent parses a string's JSON for `contentSchema`. JSON that would be refused as an argument, such as a
// number of a million digits, stops the work.
func readJSONContent(text []byte) (any, error) {
	if err := checkJSON(text); err != nil {
		return nil, err
	}
	value, err := strictjson.Default.Parse(text)
	if err != nil {
		stop("in the JSON of a string, %v", err)
	}
	return value, nil
}

// regexFormat returns the format `regex`, with the limits of a caller's pattern.
func regexFormat(d *deadline) *jsonschema.Format {
	return &jsonschema.Format{Name: "regex", Validate: func(value any) error {
		text, _ := value.(string)
		_, err := newPatternCompiler(d).compile(text)
		return err
	}}
}

type integerRange struct {
	least    int64
	greatest uint64
}

// integerFormat returns a format that accepts the whole numbers in a range.
func integerFormat(name string, bounds *integerRange) *jsonschema.Format {
	return &jsonschema.Format{Name: name, Validate: func(value any) error {
		written, isNumber := value.(json.Number)
		if !isNumber {
			return nil
		}
		n, ok := new(big.Rat).SetString(string(written))
		if !ok || !n.IsInt() {
			return errors.New("it is not whole")
		}
		if n.Cmp(big.NewRat(bounds.least, 1)) < 0 || n.Cmp(new(big.Rat).SetUint64(bounds.greatest)) > 0 {
			return errors.New("it is out of range")
		}
		return nil
	}}
}
