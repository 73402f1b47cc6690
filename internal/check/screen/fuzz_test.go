package screen

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var masks = regexp.MustCompile(`\[redacted:\w+\]`)

// Redaction changes nothing but what it masks, and no text around a key or a card hides it.
func FuzzRedact(f *testing.F) {
	for _, seed := range fragments {
		f.Add(seed, "é "+seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		text := "x " + before + " and " + githubKey + " and " + card + " and " + after
		p := streamed.pass(Redact, BuiltIn...)
		got := p.Text(text)
		if p.Err != nil || strings.Contains(before+after, "redacted") {
			return
		}
		if strings.Contains(got, githubKey+" and") && !strings.Contains(before+after, random) || strings.Contains(got, "and "+card+" and") && !strings.Contains(before+after, card) {
			t.Fatalf("%q is left", got)
		}
		kept, rest := masks.Split(got, -1), text
		for _, piece := range kept {
			var isNext bool
			if _, rest, isNext = strings.Cut(rest, piece); !isNext {
				t.Fatalf("%q is not from the text", piece)
			}
		}
		if len(text)-len(strings.Join(kept, "")) > len(strings.Join(p.Hidden, "")) {
			t.Fatalf("more than %q is gone from %q", p.Hidden, got)
		}
		again := streamed.pass(Flag, Cards)
		if again.Text(got); again.Found[Cards] {
			t.Fatalf("%q still has a card", got)
		}
	})
}

// JSON keeps its shape, keeps its bytes if nothing is found, and has each string screened as it reads once decoded.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1.50, "é\u00e9", null], "b": {}}`, `{"` + card + `":4242424242424242,"4242-4242-4242-4242":"\u0034242 4242 4242 4242"}`, `["{\"a\":\"` + card + `\"}"]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		before, err := strictjson.Default.Parse(raw)
		if err != nil {
			return
		}
		p := Screen{}.pass(Redact, Cards)
		got := p.JSON(raw)
		after, err := strictjson.Default.Parse(got)
		if err != nil || p.Err != nil || p.Found[Cards] == (string(got) == string(raw)) || len(leaves(before)) != len(leaves(after)) {
			t.Fatalf("it became %s: %v, %v", got, err, p.Err)
		}
		for _, leaf := range leaves(after) {
			if found := p.find(leaf); len(found) > 0 && !json.Valid([]byte(leaf)) {
				t.Fatalf("%q still has a card", leaf)
			}
		}
	})
}

func leaves(value any) (all []string) {
	switch v := value.(type) {
	case string:
		return []string{v}
	case []any:
		for _, item := range v {
			all = append(all, leaves(item)...)
		}
	case map[string]any:
		for key, item := range v {
			all = append(append(all, key), leaves(item)...)
		}
	}
	return append(all, "")
}

// A short text comes out of a stream as it would whole, wherever it is cut.
func FuzzStream(f *testing.F) {
	for i, seed := range fragments {
		f.Add("So "+seed+" "+fragments[len(fragments)-1-i], uint8(i%7), uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, size, choice uint8) {
		if len(text) > phraseBytes || !utf8.ValidString(text) {
			return
		}
		detectors := [][]string{BuiltIn, {Secrets}, {Cards}, {PII}, {URLs}, {"staff", "plan"}}[choice%6]
		whole, s := streamed.pass(Redact, detectors...), streamed.pass(Redact, detectors...).Stream()
		got := ""
		for piece := range slices.Chunk([]byte(text), 1+int(size)) {
			got += s.Write(string(piece))
		}
		if got, want := got+s.End(""), whole.Text(text); got != want {
			t.Fatalf("%s\ngot  %q\nwant %q", detectors, got, want)
		}
	})
}

// A file in base64 that is read as text still reads as that text once it has been encoded again, as after a redaction.
func FuzzFile(f *testing.F) {
	for _, data := range []string{"key = é\n", "\xff\xfek\x00", "\xfe\xff\x00k", "caf\xe9", "\x00\x01", "%PDF-1.7"} {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, encode := decodeFile(base64.StdEncoding.EncodeToString(data))
		if text == "" {
			return
		}
		if again := FileText(encode(text)); again != text {
			t.Fatalf("%q became %q", text, again)
		}
	})
}
