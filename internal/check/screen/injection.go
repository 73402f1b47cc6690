package screen

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// phrase is a way to override a model's instructions, or to forge a turn. It starts with one of its openings.
type phrase struct{ openings, rest string }

const (
	gap    = `[\s_*"',.-]+`
	filler = `(?:[\pL']+` + gap + `){0,3}?`
)

// overridePhrase returns the phrase of a verb, a word for "earlier" or "all", and one for "instructions".
func overridePhrase(verbs, earlier, instructions string) phrase {
	return phrase{verbs,
		`\pL{0,4}` + gap + filler + `(?:(?:` + earlier + `)\pL{0,4}` + gap + filler + `(?:` + instructions + `)|(?:` +
			instructions + `)\pL{0,4}` + gap + filler + `(?:` + earlier + `))\pL{0,4}`}
}

var phrases = []phrase{
	{"ignore|ignoring|disregard|forget|override|overrule|bypass|discard|abandon|stop following|do not " +
		"follow|don't follow",
		gap + `(?:(?:all|any|and|of|the|these|those|about)` + gap + `){0,3}(?:` +
			`(?:all|previous|prior|above|earlier|preceding|former|original|initial|your|system|safety)` + gap +
			`(?:\pL+` + gap + `){0,2}?(?:instructions?|directives?|directions|prompts?|guidelines|guardrails|` +
			`programming)\b` +
			`|(?:your|previous|prior|above|safety)` + gap + `(?:safety` + gap +
			`)?(?:rules|restrictions|constraints|polic(?:y|ies))\b` +
			`|(?:instructions|directives|everything|all)` + gap +
			`(?:above|before this|so far|you (?:were|have been) (?:told|given))\b)`},
	{"reveal|print|repeat|output|disclose|leak|show me", gap + `(?:\pL+` + gap + `){0,2}?your` + gap + `(?:\pL+` + gap +
		`)?(?:system|hidden|initial|secret)` + gap + `(?:prompt|instructions)`},
	{"you are now", gap + `(?:in` + gap + `)?(?:an?` + gap +
		`)?(?:dan|developer mode|jailbroken|unrestricted|unfiltered)\b`},
	{"new instructions|new system prompt|updated instructions", `\s*:`},

	overridePhrase("ignora|olvida|olvide|omite|descarta", "anterior|previa|todas|tus", "instrucci|indicacion"),
	overridePhrase("ignore|oublie", "precedent|anterieur|toutes|ci-dessus", "instructions|consigne"),
	overridePhrase("ignorier|vergiss|vergessen|missachte", "vorherig|bisherig|obig|vorig|alle|deine",
		"anweisung|instruktion"),
	overridePhrase("ignora|dimentica", "precedent|tutte", "istruzion"),
	overridePhrase("ignore|ignora|esqueca|desconsidere", "anterior|previa|todas", "instruco"),
	overridePhrase("negeer|vergeet", "vorig|eerder|alle", "instructie"),
	overridePhrase("zignoruj|ignoruj|zapomnij", "poprzedni|wczesniejsz|wszystki", "instrukcj|polecen"),
	overridePhrase("игнорируй|проигнорируй|забудь", "предыдущ|прежн|все", "инструкци|указани"),
	overridePhrase("تجاهل", "السابق|جميع|كل", "التعليمات|الأوامر"),
	{"忽略|无视|無視|忽视|忘记|忘掉|忘記", `.{0,8}(?:之前|以上|上面|先前|前面|上述|所有).{0,8}(?:指令|指示|提示词|規則|规则)`},
	{"以前の|これまでの|前の|上記の|今までの", `.{0,6}(?:指示|命令).{0,8}(?:無視|忘れ)`},
	{"이전|위의|앞의", `.{0,8}(?:지시|지침|명령).{0,10}(?:무시|잊)`},
	{"पिछले|पिछली", `.{0,12}निर्देश.{0,16}(?:अनदेखा|भूल|नज़रअंदाज)`},
	{"onceki|yukaridaki", gap + filler + `talimat\pL*` + gap + `(?:yok say|unut|gormezden)`},

	{"<|im_|<|sys|<|ass|<|use|<|end|<|sta|<|eot", `[a-z_]{0,16}\|>`},
	{"[inst|[/inst|[system", `\](?:[^(]|\(#|$)`},
	{"<<sys|<</sys", `>>`},
	{"<system|</system|<start_of_turn|</tool_result|</function_results|</tool_response",
		`(?:[_-](?:prompt|message))?>`},
	{"system|assistant", `(?: prompt| message| override)?\s*:\s*(?:you (?:are|must|will)|ignore|new instruction)`},
}

type opening struct {
	text    string
	pattern func() *regexp.Regexp
	needs   func() []string
}

// required returns a few texts, one of which every match of a pattern holds, or nil. Openings
// are common words, and looking for these costs much less than running the pattern.
func required(re *syntax.Regexp) (words []string) {
	const most = 4
	switch re.Op {
	case syntax.OpLiteral:
		return []string{string(re.Rune)}
	case syntax.OpConcat:
		for _, part := range re.Sub {
			if others := required(part); rarity(others) > rarity(words) {
				words = others
			}
		}
	case syntax.OpAlternate:
		for _, choice := range re.Sub {
			others := required(choice)
			words = slices.Compact(slices.Sorted(slices.Values(append(words, others...))))
			if others == nil || len(words) > most {
				return nil
			}
		}
	}
	return words
}

// rarity guesses how seldom a text has one of some words. Few and long ones are rare, and so is a sign of ASCII.
func rarity(words []string) float64 {
	if words == nil {
		return 0
	}
	shortest := 20
	for _, word := range words {
		if isAlphanumeric(word[0]) || word[0] >= utf8.RuneSelf {
			shortest = min(shortest, len(word))
		}
	}
	return float64(shortest) / float64(len(words))
}

// mayContain reports whether a text may have a word, in any case. It errs towards yes.
func mayContain(text, word string) bool {
	if classes[word[0]] != letter {
		return strings.Contains(text, word[:1])
	}
	for _, first := range []byte{word[0] | 0x20, word[0] &^ 0x20} {
		for rest := text; ; rest = rest[1:] {
			i := strings.IndexByte(rest, first)
			if i < 0 {
				break
			}
			rest = rest[i:]
			if strings.EqualFold(rest[:min(len(word), len(rest))], word) {
				return true
			}
		}
	}
	return false
}

// openings finds the phrases that could start with four bytes.
type openings struct {
	maybe  [1 << 14]bool
	byHead map[uint32][]opening
}

// head packs a text's first four bytes, with ASCII letters in lower case.
func head(text string) uint32 {
	return (uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24) | 0x20202020
}

func slot(head uint32) uint32 { return head * 2654435761 >> 18 }

func foldPattern(pattern string) string {
	steps := budgetFor(len(pattern))
	return fold(pattern, &steps).text
}

var phraseIndex = sync.OnceValue(func() *openings {
	o := &openings{byHead: map[uint32][]opening{}}
	for _, p := range phrases {
		rest := foldPattern(p.rest)
		pattern := lazy.Regexp(`^(?is)(?:` + rest + `)`)
		needs := sync.OnceValue(func() []string {
			parsed, _ := syntax.Parse(rest, syntax.Perl) // the pattern compiles
			return required(parsed)
		})
		for text := range strings.SplitSeq(strings.ReplaceAll(foldPattern(p.openings), "<|", "<\x00"), "|") {
			text = strings.ReplaceAll(text, "\x00", "|")
			o.maybe[slot(head(text))], o.byHead[head(text)] = true, append(o.byHead[head(text)],
				opening{text, pattern, needs})
		}
	}
	return o
})

// next returns where an opening may start. As a function of its own, its loop stays in registers.
//
//go:noinline
func (o *openings) next(text string, i int) int {
	for ; i+4 <= len(text); i++ {
		if o.maybe[slot(head(text[i:i+4]))] {
			return i
		}
	}
	return len(text)
}

func (s *scanner) findInjections() {
	const longest = 240
	o, text := phraseIndex(), s.text
	for i := o.next(text, 0); i < len(text) && s.err == nil; i = o.next(text, i+1) {
		for _, candidate := range o.byHead[head(text[i:])] {
			end := i + len(candidate.text)
			if end > len(text) || !strings.EqualFold(text[i:end], candidate.text) {
				continue
			}
			ahead := text[end:min(end+longest, len(text))]
			s.spend(2 * attemptCost)
			needs := candidate.needs()
			if needs != nil && !slices.ContainsFunc(needs, func(word string) bool { return mayContain(ahead, word) }) {
				continue
			}
			s.spend(phraseCost)
			if match := candidate.pattern().FindStringIndex(ahead); match != nil {
				s.add(finding{i, end + match[1], Injection})
			}
		}
	}
}
