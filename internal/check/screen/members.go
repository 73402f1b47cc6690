package screen

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// memberNames says, during a walk through JSON, which name each value stands under.
type memberNames struct {
	pairs    map[int]string // from pairNames
	key      string         // the latest key, if it speaks of a secret
	previous string         // the latest value
}

func (n *memberNames) setKey(key string) {
	n.key = ""
	if mentionsSecret(key) {
		n.key = key
	}
}

// of returns the name that a value stands under. It takes the value's end, and whether it is the second of two.
func (n *memberNames) of(value string, end int, isSecondOfTwo bool) member {
	previous := n.previous
	n.previous = value
	switch name, isPair := n.pairs[end]; {
	case isPair:
		return member{name, literal}
	case n.key != "":
		return member{n.key, quotedString}
	case isSecondOfTwo && len(previous) <= longestName && mayEndName(previous) && kindOfName(previous) >= secretName:
		return member{previous, listed}
	}
	return member{}
}

func closesArray(rest []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte("]"))
}

// openValue is an object or array that pairNames is inside.
type openValue struct {
	key    string // the latest in it
	name   string // what its name member says, or else its own key, if that speaks of a secret
	values []int  // the ends of its value members
}

// pairNames finds the objects such as {"name": "DB_PASSWORD", "value": …} and {"password": {"value": …}}. It returns
// each one's name by the end of its value. It reads ahead of the walk, since the value may come first.
func pairNames(raw []byte) map[int]string {
	if !bytes.Contains(raw, []byte(`alue"`)) && !bytes.Contains(raw, []byte(`ALUE"`)) &&
		!bytes.Contains(raw, []byte(`"val"`)) {
		return nil
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(raw), lenientJSON)
	names, open := map[int]string{}, []openValue{{}}
	for {
		inner := &open[len(open)-1]
		container, length := tokens.StackIndex(tokens.StackDepth())
		kind := tokens.PeekKind()
		if kind == '"' || kind == '0' {
			value, err := tokens.ReadValue()
			if err != nil {
				return names // the walk reports it
			}
			text, _ := strictjson.String(value)
			inner.note(text, container == '{' && length%2 == 0, int(tokens.InputOffset()))
			continue
		}
		if _, err := tokens.ReadToken(); err != nil {
			return names
		}
		switch kind {
		case '{', '[':
			next := openValue{}
			if kindOfName(inner.key) >= secretName {
				next.name = inner.key
			}
			open = append(open, next)
		case '}', ']':
			for _, end := range inner.values {
				if inner.name != "" {
					names[end] = inner.name
				}
			}
			open = open[:len(open)-1]
		}
	}
}

func (o *openValue) note(text string, isKey bool, end int) {
	switch {
	case isKey:
		o.key = text
	case isMember(valueMembers, o.key):
		o.values = append(o.values, end)
	case text == secureType:
		o.name = securedName
	case o.name != securedName && isMember(nameMembers, o.key) && len(text) <= nameReach && mentionsSecret(text):
		o.name = text
	}
}

// member is the name that a JSON string stands under. Its zero value is none.
type member struct {
	name   string
	syntax syntaxKind
}

// findMember searches the text as the whole value under a name.
func (s *scanner) findMember(m member) {
	s.spend(attemptCost + len(m.name))
	if mayNameSecret(m.name) {
		s.spend(valueCost + 4*len(s.text))
	}
	if s.err != nil {
		return
	}
	w := written{end: maskableLength(s.text, delimited)}
	if hasSuffixFold(m.name, "authorization") {
		w = w.afterScheme(s.text)
	}
	if len(s.text) <= longestQuoted && isPassphrase(m.name, s.text, m.syntax) {
		w.end = len(s.text)
	}
	if (namedValue{m.name, s.text[w.start:w.end], m.syntax, s.text[w.end:]}).isSecret() {
		s.add(finding{w.start, w.end, Secrets})
	}

	// The patterns know a name only in the same text.
	lead := m.name[max(len(m.name)-60, 0):] + "="
	joined := scanner{text: lead + s.text, builtIns: builtIns{secrets: true}, budget: s.budget}
	joined.inspectTokens()
	for _, f := range joined.found {
		if f.end > len(lead) {
			s.found = append(s.found, finding{max(f.start-len(lead), 0), f.end - len(lead), Secrets})
		}
	}
}
