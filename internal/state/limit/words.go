package limit

import (
	"context"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"unicode"

	"github.com/tollbar/tollbar/internal/state/store"
)

// This file keeps an index of the words in counters' keys. It is built in the background, so no decision adds to it.
// A counter that it lacks is in a group of its own kind, which a search reads whole.

const (
	maxWords     = 64 // of one key. A key with more is a candidate in every search
	maxWordBytes = 24 // that are indexed
	anyWord      = "*"
	// maxCandidates is the most counters that a word may have, and be looked up. A more common word is soon found among
	// the fullest.
	maxCandidates = 256
)

// keyWords has a row for each word of a counter's key, by its place there.
var keyWords = store.Table[keyWord]{Name: "counter_words", Parent: counters.Name, Position: keyWord.position}

type keyWord struct {
	Start   string `json:"start"` // see indexForm
	Counter string `json:"counter"`
}

func (w keyWord) position() string { return w.Start + "/" + w.Counter }

// indexForm spells the start of a text so that it is safe in any database, and keeps its prefixes.
func indexForm(text string) string {
	return hex.EncodeToString([]byte(text[:min(len(text), maxWordBytes)]))
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }

// wordStarts returns the rest of a text from the start of each word. A word starts after a separator, where digits
// follow letters, and at each character of a script that is written without spaces.
func wordStarts(text string) (rests []string) {
	previous := ' '
	for i, r := range text {
		isStart := isSeparator(previous) || unicode.IsLetter(previous) && unicode.IsNumber(r) ||
			unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
		if isStart && !isSeparator(r) {
			rests = append(rests, text[i:])
		}
		previous = r
	}
	return rests
}

// searchedKey returns the text that a search looks at.
func (c counter) searchedKey() string { return strings.ToLower(Counter{Per: c.Per}.KeyText()) }

func (c counter) keyDigest() string { return store.Digest(c.id + c.searchedKey())[:12] }

// isIndexed reports whether the index has the words of the counter's key as it is now.
func (c counter) isIndexed() bool { return c.WordsOf != "" && c.WordsOf == c.keyDigest() }

// deleteWords takes a counter out of the index. The caller stores it.
func (c *counter) deleteWords(tx store.Tx, id string) (err error) {
	for place := range c.Words {
		err = errors.Join(err, keyWords.Delete(tx, id, strconv.Itoa(place)))
	}
	c.Words, c.WordsOf = 0, ""
	return err
}

// IndexKeys indexes the keys of the counters that are new, or whose keys have changed.
func IndexKeys(ctx context.Context, s store.Store) error {
	q := store.Query{
		Table: counters.Name, OrderBy: "position", Column: "position", From: "", To: indexedMark,
		Limit: maxSelected,
	}
	for {
		rows, err := s.View(ctx).Select(q)
		if err != nil || len(rows) == 0 {
			return err
		}
		var ids []string
		for _, row := range rows {
			ids, q.After = append(ids, idIn(row.ID)), row.ID
		}
		if err := counters.ChangeEach(ctx, s, ids, indexKey); err != nil || len(rows) < q.Limit {
			return err
		}
	}
}

func indexKey(tx store.Tx, id string, c counter) error {
	c.id = id
	err := c.deleteWords(tx, id)
	var starts []string
	for _, rest := range wordStarts(c.searchedKey()) {
		starts = append(starts, indexForm(rest))
	}
	if len(starts) > maxWords {
		starts = []string{anyWord}
	}
	for place, start := range starts {
		err = errors.Join(err, keyWords.Put(tx, id, strconv.Itoa(place), keyWord{start, id}))
	}
	c.Words, c.WordsOf = len(starts), c.keyDigest()
	return errors.Join(err, putCounter(tx, id, c))
}

// candidates returns the ids of the indexed counters that may match a word, unless they are many.
func candidates(state store.View, word searchWord) (ids []string, areFew bool, err error) {
	for _, start := range []string{indexForm(word.start), anyWord} {
		rows, err := state.Select(store.Query{
			Table: keyWords.Name, OrderBy: "position", After: start,
			Column: "position", From: start, To: start + afterAll, Limit: maxCandidates + 1,
		})
		if err != nil || len(rows) > maxCandidates {
			return nil, false, err
		}
		for _, row := range rows {
			ids = append(ids, idIn(row.ID))
		}
	}
	shownID, isID := strings.CutPrefix(word.text, idPrefix)
	if !isID || len(shownID) != shownIDLength {
		return ids, true, nil
	}
	err1 := counters.EachBetween(state, "", shownID, shownID+afterAll, func(id string, _ counter) {
		ids = append(ids, id)
	})
	err2 := mergedInto.EachBetween(state, "", shownID, shownID+afterAll, func(_, id string) { ids = append(ids, id) })
	return ids, true, errors.Join(err1, err2)
}
