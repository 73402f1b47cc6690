package sqltext

import (
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	maxBytes  = 1 << 20
	maxTokens = 50_000
	maxDepth  = 1000
)

var (
	errTooLong = fmt.Errorf("SQL may have at most %d bytes and %d tokens; send it in parts", maxBytes, maxTokens)
	errTooDeep = fmt.Errorf("a statement may chain or nest at most %d keywords, operators and brackets", maxDepth)
)

// bracket is the text between a pair of brackets, or a whole statement.
type bracket struct {
	links, inner int  // its own keywords and operators, and the depth of its deepest bracket
	commas       int  // its own
	mayAssign    bool // it stands where the columns of SET (a, b) = ... do
}

func (b bracket) depth() int { return 1 + b.links + b.inner }

// checkSize bounds the tree before it is built. The parser writes it out by recursion
// in C, where an overflow ends the process, and 1+1+1... is as deep as it is long.
// It also repeats the right side of SET (a, b) = ... for each column.
func checkSize(text string, scanned []byte) error {
	var (
		open, closed  = []bracket{{}}, bracket{}
		previous      string
		copies        = 1
		bytes, tokens int
	)
	for word, isKeyword := range words(text, scanned) {
		top := &open[len(open)-1]
		switch {
		case word == "(" || word == "[":
			open = append(open, bracket{mayAssign: previous == "," || strings.EqualFold(previous, "set")})
		case (word == ")" || word == "]") && len(open) > 1:
			closed, open = *top, open[:len(open)-1]
			top = &open[len(open)-1]
			top.inner = max(top.inner, closed.depth())
		case word == ",":
			top.commas++
		case word == ";" && len(open) == 1:
			*top, copies = bracket{}, 1
		case word == "=" && previous == ")" && closed.mayAssign:
			copies *= closed.commas + 1
			top.links++
		case isKeyword || strings.IndexAny(word, "+-*/<>=~!@#%^&|`?:") == 0:
			top.links++
		}
		if len(open)+top.depth() > maxDepth {
			return errTooDeep
		}
		if bytes, tokens = bytes+copies*len(word), tokens+copies; bytes > maxBytes || tokens > maxTokens {
			return errTooLong
		}
		previous = word
	}
	return nil
}

// words yields each token of a ScanResult but the comments, and whether it is a keyword.
func words(text string, scanned []byte) iter.Seq2[string, bool] {
	const tokensField, startField, endField, keywordField = 2, 1, 2, 5
	return func(yield func(string, bool) bool) {
		for field, value := range fields(scanned) {
			if field != tokensField {
				continue
			}
			var token [keywordField + 1]uint64
			message, _ := protowire.ConsumeBytes(value)
			for field, value := range fields(message) {
				if field <= keywordField {
					token[field], _ = protowire.ConsumeVarint(value)
				}
			}
			start := token[startField]
			word := text[start:min(max(start, token[endField]), uint64(len(text)))]
			if !strings.HasPrefix(word, "--") && !strings.HasPrefix(word, "/*") && !yield(word, token[keywordField] != 0) {
				return
			}
		}
	}
}

// fields yields the encoded values in a protobuf message.
func fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(message) > 0 {
			field, _, size := protowire.ConsumeField(message)
			if !yield(field, message[protowire.SizeTag(field):size]) {
				return
			}
			message = message[size:]
		}
	}
}
