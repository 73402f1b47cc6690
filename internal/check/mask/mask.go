// Package mask keeps secrets out of what is recorded, logged or told.
package mask

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	// shortestPart is the least of a secret that is looked for where a message has cut it short.
	shortestPart = 8
	// maxHidden is how many secrets a mask remembers. Past it, all are still masked, but messages are withheld.
	maxHidden  = 1000
	unscreened = "[withheld: it could not be screened]"
)

// Mask masks a series of values, and remembers the secrets that it has found in them.
type Mask struct {
	Pass    *screen.Pass
	Changed bool

	hasMissed bool // the steps ran out in some value, which may have secrets that the mask does not know
}

// Default returns a mask with the default detectors, for where there is no policy.
func Default() *Mask { return &Mask{Pass: new(screen.Screen).Masking()} }

// Hidden returns the secrets that the mask has found, up to a bound.
func (m *Mask) Hidden() []string { return m.Pass.Hidden[:min(len(m.Pass.Hidden), maxHidden)] }

// JSON masks a JSON value. One that cannot be screened is withheld whole.
func (m *Mask) JSON(raw json.RawMessage) json.RawMessage {
	if raw == nil {
		return raw
	}
	clean := m.Pass.JSON(raw)
	if m.Pass.Err != nil {
		clean = strictjson.Encode(map[string]any{unscreened: true})
		m.clearError()
	}
	m.Changed = m.Changed || !bytes.Equal(clean, raw)
	return clean
}

// clearError readies the pass for the next value, after one that is withheld.
func (m *Mask) clearError() {
	m.hasMissed = m.hasMissed || errors.Is(m.Pass.Err, screen.ErrTooDense)
	m.Pass.Err = nil
}

// Text masks a text. It also takes out what this mask has found before, which here may be cut short or lack its name.
// If the mask cannot know all of that, it withholds the text.
func (m *Mask) Text(text string) string {
	if text == "" || text == screen.ErrTooDense.Error() { // which quotes nothing, and says why the rest is withheld
		return text
	}
	if m.hasMissed || len(m.Pass.Hidden) > maxHidden {
		return unscreened
	}
	text = m.Pass.Text(text)
	if m.Pass.Err != nil {
		m.clearError()
		return unscreened
	}
	lower := lowerASCII(text)
	for _, secret := range m.Hidden() {
		masked := withoutSecret(text, lower, lowerASCII(secret))
		if masked != text {
			text, lower = masked, lowerASCII(masked)
		}
	}
	return text
}

// lowerASCII lowers the case of ASCII letters, and leaves every other byte in its place, even one that is not UTF-8.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] = b - 'A' + 'a'
		}
	}
	return string(lower)
}

// withoutSecret masks each place where a text has a secret, or the start of it, in any case.
func withoutSecret(text, lower, lowerSecret string) string {
	start := lowerSecret[:min(len(lowerSecret), shortestPart)]
	var out strings.Builder
	for i := strings.Index(lower, start); i >= 0; i = strings.Index(lower, start) {
		length := len(start)
		for length < len(lowerSecret) && i+length < len(lower) && lower[i+length] == lowerSecret[length] {
			length++
		}
		out.WriteString(text[:i] + "[redacted]")
		text, lower = text[i+length:], lower[i+length:]
	}
	return out.String() + text
}

// Value masks a copy of any value that has a JSON form.
func Value[T any](m *Mask, value *T) *T {
	if value == nil {
		return value
	}
	raw, _ := strictjson.Marshal(value) // it is about to be recorded, which would report that
	clean := m.JSON(raw)
	if bytes.Equal(clean, raw) {
		return value
	}
	masked := new(T)
	if strictjson.Unmarshal(clean, masked) != nil { // a number has become text
		return new(T)
	}
	return masked
}

// Key masks the values of a counter's key. One may be a secret only by the name that it had in the arguments.
func (m *Mask) Key(per []any) []any {
	shown := slices.Clone(per)
	for i, value := range per {
		if text, isText := value.(string); isText {
			shown[i] = m.Text(text)
		} else {
			shown[i] = *Value(m, &value)
		}
	}
	return shown
}
