package jsonedit

import (
	"bytes"
	"testing"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// A file keeps its bytes until it is edited. An edit changes one member, and leaves a file that parses.
func FuzzEdit(f *testing.F) {
	f.Add(`{"a": 1, "b": [2,], }`, uint8(0))
	f.Add("\ufeff{\r\n\t// one\r\n\t\"a\": {}, // two\r\n\t\"b\" /* three */ : null // four\r\n} // end", uint8(1))
	f.Add("{ // only\n}", uint8(0))
	f.Fuzz(func(t *testing.T, text string, index uint8) {
		file := &File{Original: []byte(text)}
		if file.Parse() != nil {
			return
		}
		want, _ := strictjson.Default.Loose().Object(Standard(file.Root))
		if len(want) > 0 && string(file.Bytes()) != text {
			t.Fatalf("unedited, it is %q", file.Bytes())
		}
		expect := func(step string, want strictjson.Object) {
			again := &File{Original: file.Bytes()}
			if err := again.Parse(); err != nil {
				t.Fatalf("after %s, it is %q: %v", step, file.Bytes(), err)
			}
			got, _ := strictjson.Default.Loose().Object(Standard(again.Root))
			if !bytes.Equal(got.JSON(), want.JSON()) {
				t.Fatalf("after %s, it is %q", step, file.Bytes())
			}
		}
		const added = "added by the test"
		earlier := &File{Original: []byte(text)}
		earlier.Parse()
		want = want.With(added, []byte("[1]"))
		file.Add(file.Root, 1, added, []int{1})
		expect("Add", want)
		if members := Members(earlier.Root); len(members) > 0 {
			name := Text(&members[int(index)%len(members)].Name)
			Delete(file.Root, name)
			expect("Delete", want.Without(name))
			Restore(file.Root, earlier.Root, name, added)
			expect("Restore", want)
		}
		Delete(file.Root, added)
		expect("the last Delete", want.Without(added))
	})
}
