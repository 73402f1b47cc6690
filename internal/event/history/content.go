package history

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/rawjson"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

type (
	raw    = json.RawMessage
	object = strictjson.Object
	fields = map[string]any
)

var (
	open     = strictjson.Members
	items    = rawjson.Items
	objects  = rawjson.Objects
	encode   = rawjson.Encode
	with     = rawjson.With
	edit     = rawjson.Edit
	editEach = rawjson.EditEach
	has      = rawjson.Has
)

// TextOf returns content that is a string, or the text of its blocks.
func TextOf(content raw) string { return strings.Join(textsOf(content), "\n") }

func textsOf(content raw) (texts []string) {
	if text, isText := strictjson.String(content); isText {
		return []string{text}
	}
	for _, block := range objects(content) {
		if has(block, "text") {
			texts = append(texts, block.Text("text"))
		}
	}
	return texts
}

// withText puts a text in place of what TextOf finds.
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

// payloads says where each type of block has its image or file.
var payloads = map[string][]string{
	"image": {"source.data", "source.url"}, "document": {"source.data", "source.url"},
	"image_url": {"image_url", "image_url.url"}, "input_image": {"image_url"}, "input_file": {"file_data", "file_url"},
	"input_audio": {"audio_url", "input_audio.data"},
}

// SplitMedia sets images and files aside, since they are no text and must not be changed.
// The rest of their blocks stays.
func SplitMedia(content raw) (rest raw, restore func(raw) raw) {
	var media []raw
	rest = editPayloads(content, func(payload raw) raw {
		media = append(media, payload)
		return raw(`""`)
	})
	return rest, func(screened raw) raw {
		return editPayloads(screened, func(payload raw) raw {
			if len(media) > 0 {
				payload, media = media[0], media[1:]
			}
			return payload
		})
	}
}

func editPayloads(content raw, change func(raw) raw) raw {
	if len(content) == 0 || content[0] != '[' {
		return content
	}
	changeString := func(value raw) raw {
		if value[0] == '"' {
			return change(value)
		}
		return value
	}
	blocks := items(content)
	for i, item := range blocks {
		if block := open(item); open(block.Get("source")).Text("type") != "text" {
			for _, path := range payloads[block.Text("type")] {
				blocks[i] = strictjson.Checked.Edit(blocks[i], changeString, strings.Split(path, ".")...)
			}
		}
	}
	return strictjson.Join(blocks)
}

// Unpack takes a tool's own answer out of its blocks, or out of the one member that Gemini's clients put it in.
func Unpack(content raw) (result raw, text string) {
	wrapper := open(content)
	if len(wrapper) == 1 && slices.Contains([]string{"output", "result"}, wrapper[0].Name) {
		return wrapper[0].Value, ""
	} else if wrapper != nil {
		return content, ""
	}
	return nil, TextOf(content)
}
