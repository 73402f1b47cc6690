package screen

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"

	"github.com/tollbar/tollbar/internal/check/address"
)

const (
	margin    = 120      // bytes around a token, where its name or its value may be
	maxWindow = 16 << 10 // longer ones are read in parts
	overlap   = 4 << 10
)

var errTooDense = errors.New("it has too much that looks like a secret to be searched in time")

// rule is one of gitleaks' or ours. Its pattern is compiled when one of its keywords is first seen.
type rule struct {
	ID          string
	Regex, Path string
	SecretGroup int
	Entropy     float64
	Keywords    []string
	Allowlists  []struct {
		RegexTarget        string
		Regexes, Stopwords []string
	}

	pattern func() *regexp.Regexp
}

// ownRules cover what turns up in conversations more than in code.
var ownRules = []*rule{
	{Regex: `\b((?:sk|rk)_(?:live|test)_[A-Za-z0-9]{4,})`, Keywords: []string{"k_live_", "k_test_"}},
	{Regex: `\b(sk-(?:[a-z]+-)?(?:[a-z]+[0-9]*-)?[A-Za-z0-9_]{20,}[\w-]*)`, Keywords: []string{"sk-"}},
	{Regex: `\b[A-Z0-9_]*(?:_KEY|SECRET|_TOKEN|PASSWORD)["']? ?[=:] ?["']?([\w+/.~!@#%^&*-][\w+/.~!@#%^&*$-]{7,}=*)`, Keywords: []string{"_key", "secret", "_token", "password"}},
	{Regex: `://[^\s:/@]*:([^\s/@${][^\s/@{]{2,})@`, Keywords: []string{"://"}},
	{Regex: `(?i)\bbearer +([\w.~+/-]{20,}=*)`, Keywords: []string{"bearer"}, Entropy: 3},
	{Regex: `(?i)\bauthorization["']?[:=] ?["']?basic +([A-Za-z0-9+/]{8,}=*)`, Keywords: []string{"basic"}},
	{Regex: `(?i)^[\w-]*password=([^\s$\[/]\S{7,})$`, Keywords: []string{"password"}}, // a member of JSON
}

// rules reads gitleaks' on first use. Its own scanner is left out: that heeds
// comments such as gitleaks:allow, and compiles every pattern at the start.
var rules = sync.OnceValue(func() []*rule {
	var config struct{ Rules []*rule }
	if err := toml.Unmarshal([]byte(gitleaks.DefaultConfig), &config); err != nil {
		panic(err)
	}
	// In code a secret ends at a quote or a space. In a sentence, any punctuation may follow it.
	inProse := strings.NewReplacer(`(?:[\x60'"\s;]|\\[nr]|$)`, `(?:[^A-Za-z0-9]|$)`, `(?i)[\w.-]{0,50}?`, `(?i)`)
	all := slices.DeleteFunc(config.Rules, func(r *rule) bool { return r.Path != "" || r.Regex == "" || r.ID == "private-key" })
	for _, r := range all {
		if !strings.Contains(r.Regex, `{0,50}?`) { // it knows a secret by its prefix, however dull the rest
			r.Entropy, r.Allowlists = 0, nil
		}
		r.Regex = inProse.Replace(r.Regex)
	}
	all = append(all, ownRules...)
	for _, r := range all {
		if rest, ok := strings.CutPrefix(r.Regex, `\b(`); ok && !strings.HasPrefix(rest, "?") {
			r.Regex = `(?:\b|\\[nrt])(` + rest // an escape ends a word too
		}
		r.pattern = lazy(r.Regex)
	}
	return all
})

func (s *scanner) widenWindow(start, end int) {
	start, end = max(start-margin, 0), min(end+margin, len(s.text))
	if start > s.window[1] || s.window[1]-s.window[0] > 2048 {
		s.searchWindow()
		s.window[0] = start
	}
	s.window[1] = end
}

func (s *scanner) searchWindow() {
	// Cutting a token would make a boundary where there is none.
	start, end := s.window[0], s.window[1]
	for limit := min(start+margin, end); start > 0 && start < limit && classes[s.text[start-1]] != 0; {
		start++
	}
	for limit := max(end-margin, start); end < len(s.text) && end > limit && classes[s.text[end]] != 0; {
		end--
	}
	for s.window[0] = s.window[1]; start < end && s.err == nil; start += maxWindow - overlap {
		if s.search(start, min(start+maxWindow, end)); start+maxWindow >= end {
			return
		}
	}
}

func (s *scanner) search(start, end int) {
	text := s.text[start:end]
	lower := address.Lower(text)
	for _, r := range rules() {
		if !slices.ContainsFunc(r.Keywords, func(word string) bool { return strings.Contains(lower, word) }) {
			continue
		}
		if s.work += len(text); s.work > 16*len(s.text)+4<<20 {
			s.err = errTooDense
			return
		}
		for _, match := range r.pattern().FindAllStringSubmatchIndex(text, -1) {
			if from, to := r.secretIn(match); from < to && r.accepts(text[match[0]:match[1]], text[from:to]) {
				s.found = append(s.found, finding{start + from, start + to, Secrets})
			}
		}
	}
}

func (r *rule) secretIn(match []int) (from, to int) {
	for group := max(r.SecretGroup, 1); 2*group < len(match); group++ {
		if match[2*group] < match[2*group+1] {
			return match[2*group], match[2*group+1]
		}
	}
	return match[0], match[1]
}

var compiled sync.Map // the patterns of allowlists

// accepts weighs only the secret and its name, so that no text around them can excuse it.
func (r *rule) accepts(match, secret string) bool {
	if r.Entropy > 0 && entropy(secret) <= r.Entropy {
		return false
	}
	lower := address.Lower(secret)
	for _, list := range r.Allowlists {
		if slices.ContainsFunc(list.Stopwords, func(word string) bool { return strings.Contains(lower, word) }) {
			return false
		}
		for _, source := range list.Regexes {
			pattern, _ := compiled.LoadOrStore(source, lazy(source))
			if target, ok := map[string]string{"": secret, "match": match}[list.RegexTarget]; ok && pattern.(func() *regexp.Regexp)().MatchString(target) {
				return false
			}
		}
	}
	return true
}

func entropy(text string) (bits float64) {
	var counts [256]int
	for i := range len(text) {
		counts[text[i]]++
	}
	for _, count := range counts {
		if share := float64(count) / float64(len(text)); count > 0 {
			bits -= share * math.Log2(share)
		}
	}
	return bits
}

var privateKey = lazy(`^-----BEGIN[ A-Z0-9_-]{0,100}PRIVATE KEY(?: BLOCK)?-----(?:[^-]|-[^-])*(?:-----END[ A-Z0-9_]{0,100}-----)?`)

// findPrivateKeys takes all that follows a key which was cut off.
func (s *scanner) findPrivateKeys() {
	for at := 0; ; at++ {
		i := strings.Index(s.text[at:], "-----BEGIN")
		if i < 0 {
			return
		}
		at += i
		if match := privateKey().FindStringIndex(s.text[at:]); match != nil {
			s.found = append(s.found, finding{at, at + match[1], Secrets})
			at += match[1] - 1
		}
	}
}
