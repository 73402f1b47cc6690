package jsonedit

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const space = " \t\r\n"

// Member returns the value at a path of keys, or nil if there is none.
func Member(v *hujson.Value, path ...string) *hujson.Value {
	for _, name := range path {
		i := indexOf(v, name)
		if i < 0 {
			return nil
		}
		v = &Members(v)[i].Value
	}
	return v
}

func indexOf(object *hujson.Value, name string) int {
	return slices.IndexFunc(Members(object), func(m hujson.ObjectMember) bool { return Text(&m.Name) == name })
}

// Members returns those of an object. Anything else has none.
func Members(v *hujson.Value) []hujson.ObjectMember {
	if Kind(v) != '{' {
		return nil
	}
	return v.Value.(*hujson.Object).Members
}

// Items returns the values in an array or an object.
func Items(v *hujson.Value) (all []*hujson.Value) {
	if Kind(v) == '[' {
		for elements, i := v.Value.(*hujson.Array).Elements, 0; i < len(elements); i++ {
			all = append(all, &elements[i])
		}
	}
	for i := range Members(v) {
		all = append(all, &Members(v)[i].Value)
	}
	return all
}

// Kind returns a value's kind. That of a missing one is null.
func Kind(v *hujson.Value) hujson.Kind {
	if v == nil {
		return 'n'
	}
	return v.Value.Kind()
}

// Text returns the text of a string. Anything else has none.
func Text(v *hujson.Value) string {
	if Kind(v) != '"' {
		return ""
	}
	return v.Value.(hujson.Literal).String()
}

// Standard returns a value as plain JSON, with no comments, trailing commas or space.
func Standard(v *hujson.Value) []byte {
	bare := v.Clone()
	bare.Minimize()
	return bare.Pack()
}

// gaps returns the space and comments before each item of an array or an object, and last those before its end.
func gaps(v *hujson.Value) (all []*hujson.Extra) {
	if o, is := v.Value.(*hujson.Object); is {
		for i := range o.Members {
			all = append(all, &o.Members[i].Name.BeforeExtra)
		}
		return append(all, &o.AfterExtra)
	}
	for _, item := range Items(v) {
		all = append(all, &item.BeforeExtra)
	}
	return append(all, &v.Value.(*hujson.Array).AfterExtra)
}

// layout is how a file ends and indents its lines. A file on one line has neither part.
type layout struct{ newline, indent string }

func layoutOf(root *hujson.Value) layout {
	l, text := layout{"\n", "  "}, string(root.Pack())
	if strings.Contains(text, "\r\n") {
		l.newline = "\r\n"
	}
	if len(Items(root)) == 0 {
		return l
	} else if !strings.Contains(strings.TrimSpace(text), "\n") {
		return layout{}
	}
	first := string(*gaps(root)[0])
	if at := strings.LastIndex(first, "\n"); at >= 0 && strings.Trim(first[at:], space) == "" {
		l.indent = first[at+1:]
	}
	return l
}

func (l layout) lineAt(depth int) string { return l.newline + strings.Repeat(l.indent, depth) }

// Render returns a value as the file would lay it out at that depth.
func (l layout) Render(value any, depth int) hujson.ValueTrimmed {
	text, _ := strictjson.Marshal(value) // callers give only plain values
	if l.newline != "" {
		var indented bytes.Buffer
		_ = json.Indent(&indented, text, "", l.indent) // it was just encoded
		text = bytes.ReplaceAll(indented.Bytes(), []byte("\n"), []byte(l.lineAt(depth)))
	}
	parsed, _ := hujson.Parse(text)
	return parsed.Value
}

// Add appends an item, at that depth, to an array or under a name to an object.
func (l layout) Add(to *hujson.Value, depth int, name string, value any) *hujson.Value {
	item, before, all := hujson.Value{Value: l.Render(value, depth)}, Items(to), gaps(to)
	end := all[len(before)]
	comments := string(bytes.TrimRight(*end, space)) // they belong to the item before
	*end = (*end)[len(comments):]
	if len(before) == 0 && !bytes.Contains(*end, []byte("\n")) {
		*end = hujson.Extra(l.lineAt(depth - 1))
	} else if len(before) > 0 && before[len(before)-1].AfterExtra != nil {
		item.AfterExtra = hujson.Extra{} // a trailing comma
	}
	gap := hujson.Extra(comments + l.lineAt(depth))
	switch parent := to.Value.(type) {
	case *hujson.Array:
		item.BeforeExtra = gap
		parent.Elements = append(parent.Elements, item)
	case *hujson.Object:
		if l.newline != "" {
			item.BeforeExtra = hujson.Extra(" ")
		}
		parent.Members = append(parent.Members,
			hujson.ObjectMember{Name: hujson.Value{BeforeExtra: gap, Value: hujson.String(name)}, Value: item})
	}
	return Items(to)[len(before)]
}

// Remove takes out the items that fit, last first, and keeps the comments between items. It reports whether any did.
func Remove(from *hujson.Value, fits func(*hujson.Value) bool) (removed bool) {
	for i := len(Items(from)) - 1; i >= 0; i-- {
		if fits(Items(from)[i]) {
			removeAt(from, i)
			removed = true
		}
	}
	return removed
}

func removeAt(from *hujson.Value, i int) {
	all, gap := Items(from), gaps(from)
	next := gap[i+1]
	*next = join(*gap[i], join(all[i].AfterExtra, *next))
	if i > 0 && i == len(all)-1 { // the last item is followed by a comma unless this is nil
		if last := all[i-1]; all[i].AfterExtra == nil {
			*next, last.AfterExtra = join(last.AfterExtra, *next), nil
		} else if last.AfterExtra == nil {
			last.AfterExtra = hujson.Extra{}
		}
	}
	if len(all) == 1 && next.IsStandard() {
		*next = nil
	}
	switch parent := from.Value.(type) {
	case *hujson.Array:
		parent.Elements = slices.Delete(parent.Elements, i, i+1)
	case *hujson.Object:
		parent.Members = slices.Delete(parent.Members, i, i+1)
	}
}

// join joins two gaps. It drops the space after the first one's comments, unless a line comment needs it to end.
func join(first, second hujson.Extra) hujson.Extra {
	if rest := bytes.TrimLeft(second, " \t\r"); first.IsStandard() || bytes.HasPrefix(rest, []byte("\n")) {
		first = bytes.TrimRight(first, space)
	}
	return slices.Concat(first, second)
}

// IsEmpty reports that an array or an object has neither items nor comments.
func IsEmpty(v *hujson.Value) bool { return len(Items(v)) == 0 && gaps(v)[0].IsStandard() }

// Delete removes an object's member, if it has one of that name.
func Delete(object *hujson.Value, name string) {
	if i := indexOf(object, name); i >= 0 {
		removeAt(object, i)
	}
}

// Restore is the inverse of Delete. It takes a member from an earlier version of an object, as it was written, to
// its old place and below its old comments. It goes no further down than the member called last, which must exist.
// The two objects then share the value, since a clone would lose its trailing commas.
func Restore(object, earlier *hujson.Value, name, last string) {
	was := indexOf(earlier, name)
	at := 0
	for _, before := range Members(earlier)[:was] {
		at = max(at, indexOf(object, Text(&before.Name))+1)
	}
	at = min(at, indexOf(object, last))

	restored := Members(earlier)[was]
	comments := bytes.TrimRight(restored.Name.BeforeExtra, space)
	next := gaps(object)[at]
	afterAll, hasAll := bytes.CutPrefix(*next, restored.Name.BeforeExtra)
	afterComments, hasComments := bytes.CutPrefix(*next, comments)
	switch {
	case len(comments) > 0 && hasAll && bytes.HasPrefix(afterAll, []byte(" /")):
		// This is a comment that ended the member's line.
		*next = afterAll
	case hasComments && isGap(afterComments):
		*next = afterComments
	default:
		restored.Name.BeforeExtra = restored.Name.BeforeExtra[len(comments):] // they are elsewhere, or were deleted
	}
	parent := object.Value.(*hujson.Object)
	parent.Members = slices.Insert(parent.Members, at, restored)
}

// isGap reports whether a text is only space and whole comments.
func isGap(text []byte) bool {
	_, err := hujson.Parse(slices.Concat(text, []byte("0")))
	return err == nil
}
