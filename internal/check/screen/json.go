package screen

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// JSON screens each key, string and number as it reads once decoded. It returns
// valid JSON, in which nothing has changed but what was redacted.
func (p *Pass) JSON(raw []byte) []byte {
	p.steps = budgetFor(len(raw))
	return p.walk(raw, 0, false)
}

// Message is JSON for an MCP message, in which the base64 of an image, a sound or a blob is not itself a text.
func (p *Pass) Message(raw []byte) []byte {
	p.steps = budgetFor(len(raw))
	return p.walk(raw, 0, true)
}

// Only content blocks hold media. A member of structuredContent with such a name is data like any other.
var mediaPlace = lazy.Regexp(`^(/messages/[0-9]+)?/contents?(/[0-9]+)?(/resource)?/(data|blob)$`)

var errNotJSON = errors.New("it is not valid JSON")

var lenientJSON = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// walk screens each key and value in JSON, and copies the bytes between them as they are.
func (p *Pass) walk(raw []byte, nesting int, skipMedia bool) []byte {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(raw), lenientJSON)
	var out []byte
	done, key, renamed := 0, "", 0
	fileKeys := []string{"data", "blob"}
	if p.readsFiles && bytes.Contains(raw, []byte(`"base64"`)) { // as the encoding of a file from GitHub or GitLab
		fileKeys = append(fileKeys, "content")
	}
	var names memberNames
	var passed recentTexts
	if p.runs.secrets {
		names.pairs = pairNames(raw)
	}
	for p.steps.err == nil {
		kind, length := tokens.StackIndex(tokens.StackDepth())
		isKey := kind == '{' && length%2 == 0
		if next := tokens.PeekKind(); next != '"' && next != '0' {
			if next == '}' {
				key, names.key = "", ""
			}
			_, err := tokens.ReadToken()
			switch {
			case errors.Is(err, io.EOF) && done > 0:
				return append(out, raw[done:]...)
			case errors.Is(err, io.EOF):
				return raw
			case err != nil:
				p.Err = cmp.Or(p.Err, errNotJSON)
				return raw
			}
			continue
		}
		value, err := tokens.ReadValue()
		if err != nil {
			p.Err = cmp.Or(p.Err, errNotJSON)
			return raw
		}
		text, isText := strictjson.String(value)
		if !isText {
			text = string(value)
		}
		end := int(tokens.InputOffset())
		var under member
		if isKey {
			key = text
		}

		if p.runs.secrets && isKey {
			names.setKey(key)
		} else if p.runs.secrets {
			under = names.of(text, end, kind == '[' && length == 1 && closesArray(raw[end:]))
		}
		clean, mayBeFile := text, isText && !isKey && slices.Contains(fileKeys, key)
		if mayBeFile && p.readsFiles {
			clean = p.file(text, nesting)
		}
		isMedia := mayBeFile && skipMedia && p.isMediaPlace(string(tokens.StackPointer()))
		if !isMedia && !p.isKnownClean(under, clean, isText, &passed) {
			clean = p.text(under, clean, nesting)
			if clean == text && under.name == "" {
				*passed.slot(text) = text
			}
		}
		if clean != text {
			if isKey { // two keys must not become one
				renamed++
				clean += "#" + strconv.Itoa(renamed)
			}
			out, done = append(append(out, raw[done:end-len(value)]...), strictjson.Encode(clean)...), end
		}
	}
	p.Err = cmp.Or(p.Err, p.steps.err)
	return raw
}

func (p *Pass) isMediaPlace(pointer string) bool {
	p.steps.spend(attemptCost + len(pointer))
	return mediaPlace().MatchString(pointer)
}

// recentTexts holds some of the texts that have passed unchanged. Most keys, and many values, come again and again.
type recentTexts [64]string

func (r *recentTexts) slot(text string) *string {
	if text == "" {
		return &r[0]
	}
	return &r[(7*len(text)+3*int(text[0])+int(text[len(text)-1]))%len(r)]
}

// isKnownClean reports whether a key or a value needs no search: it has passed before, or is a word or a number that
// is shorter than any that a built-in detector matches.
func (p *Pass) isKnownClean(under member, text string, isText bool, passed *recentTexts) bool {
	const shortestWord, shortestNumber = 12, 14
	switch {
	case under.name != "" || len(p.Classifiers) > 0:
		return false
	case *passed.slot(text) == text:
		return true
	case len(p.own) > 0:
		return false
	case isText:
		return len(text) < shortestWord && span(text, &inWord, len(text)) == len(text)
	}
	return len(text) < shortestNumber
}
