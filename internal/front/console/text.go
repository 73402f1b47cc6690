package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/htmltext"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// functions are the templates' own. Templates pass whatever a caller or a policy wrote through text or clip.
var functions = template.FuncMap{
	"text":     text,
	"clip":     func(n int, value any) template.HTML { return text(hint.Clip(plain(value), n)) },
	"lines":    lines,
	"sentence": sentence,
	"prose":    prose,
	"patch":    diffLines,
	"members":  members,
	"brief":    brief,
	"json":     func(value any) json.RawMessage { raw, _ := strictjson.Marshal(value); return raw },
	"number":   htmltext.Number,
	"count":    htmltext.Count,
	"lineID":   func(file string, index int) string { return lineID(policy.Place{File: file, Line: index + 1}) },
	"duration": hint.Duration,
	"join":     strings.Join,
	"words":    func(value any) string { return strings.NewReplacer("_", " ", "-", " ").Replace(plain(value)) },
	"time":     func(t time.Time) template.HTML { return timeTag(t, "") },
	"clock":    func(t time.Time) template.HTML { return timeTag(t, "clock") },
	"zoned":    func(t time.Time) template.HTML { return timeTag(t, "zoned") },
}

func plain(value any) string {
	switch v := value.(type) {
	case json.RawMessage:
		return string(v)
	case *string:
		return *v
	}
	return fmt.Sprint(value)
}

// text escapes a value, names each character that cannot be seen, and keeps its direction from spreading.
func text(value any) template.HTML { return htmltext.Text(plain(value)) }

// lines escapes a value as text does, but does not mark the ends of its lines.
func lines(value any) template.HTML { return htmltext.Lines(plain(value)) }

// sentence turns an error's text into a sentence.
func sentence(s string) template.HTML {
	first, size := utf8.DecodeRuneInString(s)
	return lines(string(unicode.ToUpper(first)) + strings.TrimSuffix(s[size:], ".") + ".")
}

// member is one name and value of an object.
type member struct {
	Name, Value template.HTML
	IsText      bool
}

// members returns every member of an object, in order, with the digits as they were sent.
func members(raw json.RawMessage) (all []member) {
	object, err := strictjson.Checked.Object(raw)
	if err != nil {
		object = strictjson.Object{{Name: "value", Value: raw}}
	}
	for _, m := range object {
		if s, isText := strictjson.String(m.Value); isText {
			all = append(all, member{text(m.Name), text(s), true})
		} else {
			all = append(all, member{text(m.Name), lines(indented(unescaped(m.Value))), false})
		}
	}
	return all
}

// unescaped spells each letter as itself, since \u0072\u006d runs as rm.
func unescaped(raw json.RawMessage) json.RawMessage {
	value := jsontext.Value(bytes.Clone(raw))
	if err := value.Format(jsontext.PreserveRawStrings(false), jsontext.AllowInvalidUTF8(true)); err != nil {
		return raw
	}
	return json.RawMessage(value)
}

// indented returns JSON on one line if it is short or very long, and otherwise indented.
func indented(raw json.RawMessage) string {
	const short, long = 60, 16 << 10 // indenting a large, deep value would multiply its size
	var flat, deep bytes.Buffer
	if json.Compact(&flat, raw) != nil {
		return string(raw)
	}
	if flat.Len() <= short || flat.Len() > long || json.Indent(&deep, raw, "", "  ") != nil {
		return flat.String()
	}
	return deep.String()
}

// brief renders an object on one short line.
func brief(raw json.RawMessage) template.HTML {
	const most = 140
	object := strictjson.Members(raw)
	var out strings.Builder
	for room := most; len(object) > 0; object = object[1:] {
		if room <= 0 {
			out.WriteString("…")
			break
		}
		name, value := hint.Clip(object[0].Name, 40), hint.Clip(string(unescaped(object[0].Value)), max(room, 20))
		fmt.Fprintf(&out, `<span class="pair"><span class="name">%s</span> %s</span> `, text(name), text(value))
		room -= len(name) + len(value)
	}
	return template.HTML(out.String())
}

// timeTag renders a time in UTC. The page's script then puts it in the reader's zone.
func timeTag(t time.Time, class string) template.HTML {
	t, layout := t.UTC(), "2 Jan 15:04:05 UTC"
	if class == "zoned" {
		layout = "2 Jan 2006 15:04:05 UTC"
	}
	const tag = "<time class=%q datetime=%q>%s</time>"
	return template.HTML(fmt.Sprintf(tag, class, t.Format(time.RFC3339), t.Format(layout)))
}

// diffLine is one line of a unified diff, with its end.
type diffLine struct{ Tone, Text string }

func diffLines(diff string) (all []diffLine) {
	tones := map[byte]string{'+': "allow", '-': "deny"}
	for line := range strings.Lines(diff) {
		tone := tones[line[0]]
		if tone == "" || len(all) < 2 { // the first two name the file
			tone = "muted"
		}
		all = append(all, diffLine{tone, line})
	}
	return all
}

// prose escapes one of learn's sentences, and shows what it has between backticks as code.
func prose(s string) (out template.HTML) {
	for i, part := range strings.Split(s, "`") {
		if i%2 == 1 {
			out += "<code>" + text(part) + "</code>"
		} else {
			out += text(part)
		}
	}
	return out
}
