package strictjson

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	// longArray is the least length of an array that is allocated at its final size.
	longArray = 256
	// decoderDepth is the nesting past which the decoder refuses a text by itself.
	decoderDepth = 10_000
)

// ErrTooManyValues is what the error for a text past Options.Values wraps.
var ErrTooManyValues = errors.New("send or ask for fewer at a time")

// CheckValues fails if a JSON text has more than o.Values values. It builds nothing, and does not check the syntax.
func (o Options) CheckValues(data []byte) error {
	if o.Values == 0 || len(data) < 2*o.Values { // each value but the first takes two bytes
		return nil
	}
	_, err := o.count(data)
	return err
}

// count counts the scalars, arrays and objects of a text, and stops with an error past o.Values. It returns the
// lengths of the long arrays, by the offset of their first item. In a text that is not JSON, they mean nothing.
func (o Options) count(data []byte) (lengths map[int]int, err error) {
	type container struct{ start, items int }
	open := make([]container, 1, 16)
	lengths = map[int]int{}
	values := 1
	for i := 0; i < len(data) && len(open) <= decoderDepth+1; i++ {
		switch data[i] {
		case '"':
			i = closingQuote(data, i+1)
		case ',':
			values++
			open[len(open)-1].items++
		case '[', '{':
			open = append(open, container{start: i + 1, items: 1})
			rest := bytes.TrimLeft(data[i+1:], " \t\r\n")
			if len(rest) > 0 && rest[0] != ']' && rest[0] != '}' {
				values++
			}
		case ']', '}':
			closed := open[len(open)-1]
			open = open[:max(len(open)-1, 1)]
			if closed.items >= longArray {
				lengths[closed.start] = closed.items
			}
		}
		if values > o.Values && o.Values > 0 {
			return nil, fmt.Errorf("it has more than the limit of %d values (sizes.values); %w",
				o.Values, ErrTooManyValues)
		}
	}
	return lengths, nil
}

// closingQuote returns the offset of the quote that ends the string whose text begins at start, or else len(data).
func closingQuote(data []byte, start int) int {
	for from := start; ; {
		distance := bytes.IndexByte(data[from:], '"')
		if distance < 0 {
			return len(data)
		}
		quote := from + distance
		backslashes := 0
		for quote-backslashes > from && data[quote-backslashes-1] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return quote
		}
		from = quote + 1
	}
}
