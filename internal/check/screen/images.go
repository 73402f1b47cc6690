package screen

import (
	"slices"
	"strings"
)

var imageTags = []string{"<img", "<source", "<image", "<video", "<iframe"}

func startsImageTag(text string) bool {
	if len(text) < 2 || text[1]|0x20 != 'i' && text[1]|0x20 != 's' && text[1]|0x20 != 'v' {
		return false
	}
	return slices.ContainsFunc(imageTags, func(tag string) bool {
		return hasPrefixFold(text, tag) && (len(text) == len(tag) || !inWord[text[len(tag)]])
	})
}

func hasImageTag(text string) bool {
	for i := strings.IndexByte(text, '<'); i >= 0; i = strings.IndexByte(text, '<') {
		if startsImageTag(text[i:]) {
			return true
		}
		text = text[i+1:]
	}
	return false
}

// images follows Markdown and HTML from the start of a text, as alternative text has no limit to its length.
type images struct {
	text string
	read int

	hasImage bool // anywhere, since a reference may be defined before its use
	depth    int  // of brackets, from an image's on
	target   int  // where the last image's URL may start
	unsure   bool // code, a tag or an escape in an image's text may hide a bracket, so any later link could be its own
	inTag    bool
	quote    byte
}

// fetch reports whether a client would load the URL at an offset unasked. Offsets must not go back.
func (m *images) fetch(at int) bool {
	for ; m.read < at; m.read++ {
		m.markdown(m.read)
		m.html(m.read)
	}
	lead := strings.TrimRight(m.text[:at], " \t\r\n</")
	return m.inTag || m.hasImage && strings.HasSuffix(lead, "]:") ||
		strings.HasSuffix(lead, "](") && (m.unsure || len(lead) == m.target)
}

func (m *images) markdown(i int) {
	switch b := m.text[i]; {
	case b == '[':
		if m.depth > 0 || i > 0 && m.text[i-1] == '!' {
			m.depth++
		}
	case m.depth == 0:
	case b == ']':
		m.depth, m.target = m.depth-1, i+len("](")
	case b == '`' || b == '<' || b == '\\':
		m.unsure = true
	}
}

func (m *images) html(i int) {
	switch b := m.text[i]; {
	case !m.inTag:
		m.inTag = b == '<' && startsImageTag(m.text[i:])
	case m.quote == 0 && (b == '"' || b == '\''):
		m.quote = b
	case b == m.quote:
		m.quote = 0
	case m.quote == 0 && b == '>':
		m.inTag = false
	}
}
