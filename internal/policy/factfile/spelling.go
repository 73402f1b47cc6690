package factfile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// respell returns the table's own spelling of a key that it lacks, or else the same key. A key that is merely close to
// one is an error: to call it absent would let it past a blocklist, and to call it present, past an allowlist.
func (t *table) respell(key string) (string, error) {
	t.index.Do(t.indexKeys)
	if own, ok := t.spelling(tidy(key)); ok {
		return own, nil
	}
	form := loose(key)
	if _, ok := slices.BinarySearch(t.loose, form); ok {
		return "", fmt.Errorf("%.80q differs from one of its keys only by case, spacing or the form of a character",
			key)
	}
	if slices.ContainsFunc(t.doubtful, func(cell string) bool { return loose(cell) == form }) {
		return "", fmt.Errorf("%.80q is in a row that was taken for its header or title, and may be an entry; "+
			"the file needs a header that the policy names as its `key`, and a title needs an empty row below it", key)
	}
	return key, nil
}

// spelling returns the key that has a tidy form. Of several it returns the first, so that the answer does not vary.
func (t *table) spelling(form string) (key string, found bool) {
	key, found = t.byTidy[form]
	_, isKey := slices.BinarySearch(t.keys, form)
	if isKey && withoutInvisible(form) == form && (!found || form < key) {
		return form, true
	}
	return key, found
}

func (t *table) indexKeys() {
	t.byTidy = map[string]string{}
	for _, key := range slices.Backward(t.keys) {
		if form := tidy(withoutInvisible(key)); form != key {
			t.byTidy[form] = key
		}
	}
	if !t.isTyped {
		return
	}
	t.loose = make([]string, len(t.keys))
	for i, key := range t.keys {
		t.loose[i] = loose(key)
	}
	slices.Sort(t.loose)
}

// tidy gives one spelling to texts that look the same: with plain spaces, and with accents composed.
func tidy(text string) string {
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Zs, r) {
			return ' '
		}
		return r
	}, text))
}

// withoutInvisible drops the marks that come along with pasted text. The joiners stay, since some scripts need them.
func withoutInvisible(text string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Join_Control, r) {
			return -1
		}
		return r
	}, text)
}

// loose gives one spelling to texts that a person would take for the same key.
func loose(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r) || unicode.Is(unicode.Cf, r):
			return -1
		case strings.ContainsRune("‘’ʼ", r):
			return '\''
		case strings.ContainsRune("“”„", r):
			return '"'
		case r == '−' || unicode.Is(unicode.Pd, r):
			return '-'
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKC.String(text))
	text = strings.TrimSuffix(text, ".")
	if whole, ok := strings.CutSuffix(text, ".0"); ok && strings.Trim(whole, "0123456789") == "" {
		return whole
	}
	return text
}
