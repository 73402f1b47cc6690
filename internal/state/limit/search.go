package limit

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// searchWord is one word of a search, in lower case.
type searchWord struct {
	text string
	// stored is a text that the row of each matching counter has. It is empty if the word is in a limit's id, which
	// the row of a renamed limit lacks.
	stored []byte
}

func searchWords(search string, inForce InForce) (words []searchWord) {
	for _, text := range strings.Fields(strings.ToLower(search)) {
		word := searchWord{text: text}
		if !strings.ContainsAny(text, `"\`) && !strings.HasPrefix(text, idPrefix) {
			word.stored = bytes.Trim(strictjson.Encode(text), `"`)
		}
		for _, terms := range inForce {
			if strings.Contains(strings.ToLower(terms.ID), text) {
				word.stored = nil
			}
		}
		words = append(words, word)
	}
	return words
}

// mayMatch tests a row before it is decoded, which takes much longer.
func (r *ranking) mayMatch(row store.Entry) bool {
	return !slices.ContainsFunc(r.words, func(word searchWord) bool {
		return !bytes.Contains(bytes.ToLower(row.Value), word.stored)
	})
}

func (r *ranking) matches(c counter) bool {
	if len(r.words) == 0 {
		return true
	}
	shown := r.inForce.show(c)
	text := strings.ToLower(shown.Limit + " " + shown.KeyText())
	return !slices.ContainsFunc(r.words, func(word searchWord) bool {
		return word.text != shown.ID && !strings.Contains(text, word.text)
	})
}
