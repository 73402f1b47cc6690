package model

import "strings"

// growing is an object whose texts arrive in pieces.
type growing struct {
	start object
	texts []*growingText
}

type growingText struct {
	key string
	strings.Builder
}

// grow adds a piece to the text under a key.
func (g *growing) grow(key, piece string) {
	if piece == "" {
		return
	}
	for _, text := range g.texts {
		if text.key == key {
			text.WriteString(piece)
			return
		}
	}
	text := &growingText{key: key}
	text.WriteString(g.start.Text(key) + piece)
	g.texts = append(g.texts, text)
}

func (g *growing) object() object {
	o := g.start
	for _, text := range g.texts {
		o = with(o, text.key, text.String())
	}
	return o
}

func grown(all []*growing) (whole []object) {
	for _, g := range all {
		whole = append(whole, g.object())
	}
	return whole
}
