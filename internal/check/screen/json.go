package screen

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

var (
	secretWords = []string{"key", "secret", "token", "passw", "credential", "auth"}
	// A client must send these back, and they open nothing.
	handleKey = lazy(`(?i)^(x-)?((next|prev|previous|start)[_-]?)?(page|next|continuation|pagination|sync|idempotency)[_-]?(token|key)$`)
)

// namesSecret reports whether a key may be what makes its value a secret.
func namesSecret(key string) bool {
	folded := strictjson.Fold(key)
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(folded, word) }) && !handleKey().MatchString(key)
}

// JSON screens each key, string and number as it reads once decoded. It returns
// valid JSON, in which nothing has changed but what was redacted.
func (p *Pass) JSON(raw []byte) []byte { return p.walk(raw, 0, false) }

// Message is JSON for an MCP message, whose images, sounds and blobs are no text.
func (p *Pass) Message(raw []byte) []byte { return p.walk(raw, 0, true) }

// Only content blocks hold media. A member of structuredContent with such a name is data like any other.
var mediaPlace = regexp.MustCompile(`^(/messages/[0-9]+)?/contents?(/[0-9]+)?(/resource)?/(data|blob)$`)

func (p *Pass) walk(raw []byte, nesting int, skipMedia bool) []byte {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	var out []byte
	done, key, secretName, renamed := 0, "", "", 0
	for {
		kind, length := tokens.StackIndex(tokens.StackDepth())
		isKey := kind == '{' && length%2 == 0
		if next := tokens.PeekKind(); next != '"' && next != '0' {
			if _, err := tokens.ReadToken(); errors.Is(err, io.EOF) && done > 0 {
				return append(out, raw[done:]...)
			} else if errors.Is(err, io.EOF) {
				return raw
			} else if err != nil {
				p.Err = cmp.Or(p.Err, errors.New("it is not valid JSON"))
				return raw
			}
			continue
		}
		value, _ := tokens.ReadValue() // an error shows again on the next read
		text, isText := strictjson.String(value)
		if !isText {
			text = string(value)
		}
		name := secretName
		if isKey {
			if name, key, secretName = "", text, ""; p.actions[Secrets] != "" && namesSecret(key) {
				secretName = key
			}
		} else if skipMedia && (key == "data" || key == "blob") && mediaPlace.MatchString(string(tokens.StackPointer())) {
			continue
		}
		if value == nil {
			p.Err = cmp.Or(p.Err, errors.New("it is not valid JSON"))
			return raw
		}
		if clean := p.text(name, text, nesting); clean != text {
			if isKey { // two keys must not become one
				renamed++
				clean += "#" + strconv.Itoa(renamed)
			}
			end := int(tokens.InputOffset())
			out, done = append(append(out, raw[done:end-len(value)]...), strictjson.Encode(clean)...), end
		}
	}
}
