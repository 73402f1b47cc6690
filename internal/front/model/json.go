package model

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

// Messages are edited one level at a time, so that all else keeps its bytes.
type (
	raw    = json.RawMessage
	object = strictjson.Object
	fields = map[string]any
)

// open gives no members for anything but an object. The message around it has been checked.
func open(value raw) object {
	members, _ := strictjson.Checked.Object(value)
	return members
}

// items takes a lone object for a list of one, as Gemini does.
func items(value raw) []raw {
	if len(value) > 0 && value[0] == '{' {
		return []raw{value}
	}
	list, _ := strictjson.Checked.Array(value)
	return list
}

func encode(value any) raw {
	if o, isObject := value.(object); isObject {
		return o.JSON()
	}
	text, _ := strictjson.Marshal(value) // text, numbers and JSON that has been checked
	return text
}

func with(o object, name string, value any) object { return o.With(name, encode(value)) }

// edit changes each object in a member's list, and drops those for which change gives nil.
func edit(o object, name string, change func(object) object) object {
	list := items(o.Get(name))
	if list == nil {
		return o
	}
	return o.With(name, editEach(list, change))
}

func editEach(list []raw, change func(object) object) raw {
	var kept []raw
	for _, item := range list {
		if changed := change(open(item)); changed != nil {
			kept = append(kept, changed.JSON())
		}
	}
	return strictjson.Join(kept)
}

func has(o object, name string) bool { return !strictjson.IsAbsent(o.Get(name)) }

// textOf returns content that is a string, or the text of its blocks.
func textOf(content raw) string {
	if text, isText := strictjson.String(content); isText {
		return text
	}
	var texts []string
	for _, item := range items(content) {
		if block := open(item); has(block, "text") {
			texts = append(texts, block.Text("text"))
		}
	}
	return strings.Join(texts, "\n")
}

// withText puts a text in place of what textOf finds.
func withText(content raw, text string) raw {
	if _, isText := strictjson.String(content); isText {
		return encode(text)
	}
	placed := false
	return editEach(items(content), func(block object) object {
		if !has(block, "text") {
			return block
		} else if placed {
			return nil
		}
		placed = true
		return with(block, "text", text)
	})
}

// splitMedia sets images and files aside, since they are no text and must not be changed.
func splitMedia(content raw) (rest raw, media []raw) {
	if len(content) == 0 || content[0] != '[' {
		return content, nil
	}
	others := slices.DeleteFunc(items(content), func(item raw) bool {
		block := open(item)
		isMedia := slices.Contains([]string{"image", "image_url", "input_image", "input_file"}, block.Text("type")) || open(block.Get("source")).Text("type") == "base64"
		if isMedia {
			media = append(media, item)
		}
		return isMedia
	})
	return strictjson.Join(others), media
}
