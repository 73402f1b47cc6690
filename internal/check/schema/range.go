package schema

import (
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxRoundedBytes is the longest number that is compared as a float.
const maxRoundedBytes = 32

// numberRange stands for the four keywords that bound a number. The library compares exact fractions, which costs more
// than the rest of a small schema, so it is asked only about a number that is not clearly inside the range.
type numberRange struct {
	low, high float64            // the tightest bounds, each rounded to the nearest float
	exact     *jsonschema.Schema // has only those keywords
}

// screenRange replaces the bounds of a schema's copy with a numberRange. The verdict stays, but not its wording.
func screenRange(s *jsonschema.Schema) {
	r := &numberRange{
		low:  max(rounded(s.Minimum, math.Inf(-1)), rounded(s.ExclusiveMinimum, math.Inf(-1))),
		high: min(rounded(s.Maximum, math.Inf(1)), rounded(s.ExclusiveMaximum, math.Inf(1))),
	}
	if math.IsInf(r.low, -1) && math.IsInf(r.high, 1) {
		return
	}
	r.exact = blankAt(s)
	r.exact.Minimum, r.exact.ExclusiveMinimum = s.Minimum, s.ExclusiveMinimum
	r.exact.Maximum, r.exact.ExclusiveMaximum = s.Maximum, s.ExclusiveMaximum
	s.Minimum, s.ExclusiveMinimum, s.Maximum, s.ExclusiveMaximum = nil, nil, nil, nil
	s.Format = r.after(s.Format)
}

func rounded(bound *big.Rat, ifNone float64) float64 {
	if bound == nil {
		return ifNone
	}
	nearest, _ := bound.Float64()
	return nearest
}

// after returns a format that checks the schema's own format, if it has one, and then the range.
func (r *numberRange) after(own *jsonschema.Format) *jsonschema.Format {
	return &jsonschema.Format{Validate: func(value any) error {
		if own != nil {
			if err := own.Validate(value); err != nil {
				return err
			}
		}
		if r.clearlyHolds(value) {
			return nil
		}
		return r.exact.Validate(value)
	}}
}

// clearlyHolds reports whether a value is a plain decimal that lies strictly between the bounds once it is rounded.
// Rounding can make two numbers equal but never swaps their order, so the exact number lies between them too.
func (r *numberRange) clearlyHolds(value any) bool {
	text, isNumber := value.(json.Number)
	if !isNumber || len(text) > maxRoundedBytes || strings.ContainsAny(string(text), "eE") {
		return false
	}
	nearest, err := strconv.ParseFloat(string(text), 64)
	return err == nil && r.low < nearest && nearest < r.high
}
