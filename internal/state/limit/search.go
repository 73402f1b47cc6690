package limit

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// searchWord is one word of a search, in lower case.
type searchWord struct {
	text  string
	start string // the text from its first letter or digit, which must start a word of a key
	// isLookedUp says that each indexed counter whose key has the word has been considered.
	isLookedUp bool
	// stored is a text that the row of each matching counter has. It is empty if the word is in a limit's id, which
	// the row of a renamed limit lacks.
	stored []byte
}

func searchWords(search string, inForce InForce) (words []searchWord) {
	for _, text := range strings.Fields(strings.ToLower(search)) {
		word := searchWord{text: text, start: strings.TrimLeftFunc(text, isSeparator)}
		if !strings.ContainsAny(text, `"\`) && !strings.HasPrefix(text, idPrefix) {
			word.stored = bytes.Trim(strictjson.Encode(text), `"`)
		}
		for _, terms := range inForce {
			if word.isInLimit(terms.ID) {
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
	shown, key := r.inForce.show(c), c.searchedKey()
	return !slices.ContainsFunc(r.words, func(word searchWord) bool {
		return word.text != shown.ID && !word.isInLimit(shown.Limit) && !word.isInKey(key)
	})
}

func (w searchWord) isInLimit(id string) bool { return strings.Contains(strings.ToLower(id), w.text) }

func (w searchWord) isInKey(key string) bool {
	startsWord := func(rest string) bool { return strings.HasPrefix(rest, w.start) }
	return strings.Contains(key, w.text) && (w.start == "" || slices.ContainsFunc(wordStarts(key), startsWord))
}

// lookUpWords considers the counters that the index has for each rare word. It does so once, after the unindexed
// counters have been read, so that one which is indexed meanwhile is not missed.
func (r *ranking) lookUpWords() error {
	const mostLookedUp = 4
	if r.hasLookedUp {
		return nil
	}
	r.hasLookedUp = true
	var ids []string
	for i, word := range r.words[:min(len(r.words), mostLookedUp)] {
		found, areFew, err := candidates(r.state, word)
		if err != nil {
			return err
		}
		ids, r.words[i].isLookedUp = append(ids, found...), areFew && word.start != ""
	}
	found := map[string]counter{}
	err := r.state.ReadTogether(func(state store.Reader) (err error) {
		for _, id := range ids {
			c, isFound, failure := counters.Get(state, "", id)
			if isFound {
				found[id] = c
			}
			err = errors.Join(err, failure)
		}
		return err
	})
	for id, c := range found {
		if r.limit == "" || r.inForce.limitOf(c) == r.limit {
			c.id = id
			r.inForce.applyTo(&c)
			_, failure := r.offer(c)
			err = errors.Join(err, failure)
		}
	}
	return err
}

// hasAllMatches reports whether lookUpWords has found every match in an indexed counter's group. It cannot tell for a
// removed limit, whose counters may have had several names.
func (r *ranking) hasAllMatches(c counter) bool {
	terms, isInForce := r.inForce[c.name()]
	return isInForce && slices.ContainsFunc(r.words, func(word searchWord) bool {
		return word.isLookedUp && !word.isInLimit(terms.ID)
	})
}
