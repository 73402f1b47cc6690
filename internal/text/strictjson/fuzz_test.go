package strictjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
)

// A Skimmer finds the same however its text is cut, and misses no plain id.
func FuzzSkim(f *testing.F) {
	for _, seed := range []string{`{"a":{"id":1},"b":"\",\"id\":2","id":"c\\"}`, `{"id":7,"x":[1,`, `[{"id":1}]`, `}{"id":1,"id":2}`} {
		f.Add([]byte(seed), uint8(2))
	}
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		var s Skimmer
		for piece := range slices.Chunk(data, 1+int(size)) {
			s.Feed(piece)
		}
		if whole := Skim(data); !reflect.DeepEqual(s.Found, whole) {
			t.Fatalf("%q in pieces, and %q whole", s.Found, whole)
		}
		if json.Valid(data) && s.Open() {
			t.Fatal("a whole value is taken for an unfinished one")
		}
		object, err := Default.Object(data)
		if err == nil && len(data) < skimMemberBytes && len(object) <= skimMembers && !bytes.Equal(s.Found.ID(), object.ID()) {
			t.Fatalf("the id is %s, not %s", object.ID(), s.Found.ID())
		}
	})
}

// Any text is written as a string that encoding/json reads alike, and an edit changes one member only.
func FuzzEdit(f *testing.F) {
	f.Add([]byte(`{"a":1.50, "b":{"a":[]}}`), "a", "<é\u2028\x00\">")
	f.Add([]byte(`{"\u0061":null}`), "b", "\xff\xed\xa0\x80")
	f.Fuzz(func(t *testing.T, data []byte, name, text string) {
		name = string([]rune(name))
		var theirs string
		if ours, _ := String(Encode(text)); json.Unmarshal(Encode(text), &theirs) != nil || ours != theirs || ours != string([]rune(text)) {
			t.Fatalf("%s is %q to us and %q to encoding/json", Encode(text), ours, theirs)
		}
		object, err := Default.Object(data)
		if err != nil {
			return
		}
		var want, got map[string]json.RawMessage
		json.Unmarshal(data, &want)
		want[name] = Encode(text)
		edited := object.With(name, Encode(text))
		if _, err := Default.Object(edited.JSON()); err != nil || json.Unmarshal(edited.JSON(), &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("it became %s: %v", edited.JSON(), err)
		}
	})
}

// Broken text is mended alike by String, by Parse and by encoding/json.
func FuzzString(f *testing.F) {
	for _, seed := range []string{"é", "\xc2\xc2", "\xc2\xc2\\n", `\ud83d\ud83d\ude00`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inside string) {
		raw, theirs := []byte(`"`+inside+`"`), ""
		if json.Unmarshal(raw, &theirs) != nil {
			return
		}
		parsed, _ := Checked.Parse(raw)
		if ours, _ := String(raw); ours != theirs || parsed != theirs {
			t.Fatalf("%q, %q and %q", ours, parsed, theirs)
		}
	})
}

// A text is read alike at each of the sizes for which values are allocated in another way, and member by member.
func FuzzSizes(f *testing.F) {
	for _, seed := range []string{
		`{"a":"é","\u0062":["b\n",1.50,{"":""}],"c":null}`, `{"a":1,"\u0061":2}`, `{"a":1,}`, `{1:2}`, `{"a"`, `{"a":1]`,
		"{\"\xff\":\"\xc2\"}", `"\ud83d"`, ` -1e5000`, `{} 1`,
	} {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, isLoose bool) {
		o := Default
		o.LooseText = isLoose
		want, wantErr := o.Parse(data)
		for _, size := range []int{smallText + 1, largeText} {
			got, err := o.Parse(append(bytes.Repeat([]byte(" "), size), data...))
			if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
				t.Fatalf("after %d spaces it is %v (%v), and not %v (%v)", size, got, err, want, wantErr)
			}
		}
		got := map[string]any{}
		err := o.ParseMembers(data, func(name string, value any) { got[name] = value })
		_, isObject := want.(map[string]any)
		if (err == nil) != (wantErr == nil && isObject) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("its members are %v (%v), and not %v (%v)", got, err, want, wantErr)
		}
	})
}
