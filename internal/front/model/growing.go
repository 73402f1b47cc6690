package model

import (
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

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

// list returns objects as a JSON list.
func list(all []object) raw {
	var texts []raw
	for _, o := range all {
		texts = append(texts, o.JSON())
	}
	return strictjson.Join(texts)
}

// number returns the whole number in a member, or 0 if there is none.
func number(o object, name string) int {
	n, _ := strconv.Atoi(string(o.Get(name)))
	return n
}
