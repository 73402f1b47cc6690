package oauthclient

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
)

// However an answer is cut into reads, the reader gives what replacing the token in the whole answer gives.
func FuzzHidingReader(f *testing.F) {
	f.Add("abababac abac aba", "abac", uint8(0))
	f.Add("data: tokentoken\n\ntok", "token", uint8(3))
	f.Fuzz(func(t *testing.T, answer, token string, size uint8) {
		if token == "" || strings.Contains(token, "*") { // no bearer token has a star
			return
		}
		var parts []io.Reader
		for part := range slices.Chunk([]byte(answer), 1+int(size)) {
			parts = append(parts, bytes.NewReader(part))
		}
		got, err := io.ReadAll(&hidingReader{ReadCloser: io.NopCloser(io.MultiReader(parts...)), token: []byte(token)})
		if err != nil || string(got) != strings.ReplaceAll(answer, token, strings.Repeat("*", len(token))) {
			t.Fatalf("it gives %q (%v)", got, err)
		}
	})
}
