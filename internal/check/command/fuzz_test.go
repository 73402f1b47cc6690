package command

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// A statement is found after any string or comment that ends, and a keyword is never made up.
func FuzzStatements(f *testing.F) {
	f.Add("it's")
	f.Add(`a\' /* $$ -- `)
	f.Add("# ` \" \n.shell")
	f.Fuzz(func(t *testing.T, text string) {
		for _, words := range splitStatements(text, true, true) {
			for _, word := range words {
				if !strings.Contains(text, word) {
					t.Fatalf("it has the word %q", word)
				}
			}
		}
		for _, first := range []string{
			"SELECT '" + strings.ReplaceAll(text, "'", "''") + "'",
			`SELECT "` + strings.ReplaceAll(text, `"`, `""`) + `"`,
			"SELECT 1 /* " + strings.ReplaceAll(text, "*/", "* /") + " */",
			"SELECT 1 -- " + strings.ReplaceAll(text, "\n", " ") + "\n",
		} {
			all := splitStatements(first+"; DROP TABLE t", true, true)
			if len(all) <= maxStatements && !slices.Equal(all[len(all)-1], []string{"DROP", "TABLE", "t"}) {
				t.Fatalf("after %q, the statements are %q", first, all)
			}
		}
	})
}

// A quoted text is one word, and hides no command after it.
func FuzzWindowsLine(f *testing.F) {
	f.Add(`C:\a b\it's (1) & ^`)
	f.Add("%PATH% `")
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || strings.ContainsAny(text, "\"\n") || !utf8.ValidString(text) {
			return
		}
		got := splitWindows(`echo "` + text + `" & del x`)
		if len(got) != 2 || len(got[0]) != 2 || got[0][1].Text != text || got[1][0].Text != "del" {
			t.Fatalf("the commands are %v", got)
		}
	})
}

// Any words can be judged for any program of the tables, and each effect is a known one.
func FuzzEffects(f *testing.F) {
	for _, line := range []string{
		"git -C a push --force origin +main", "rm -rf -- a b", "curl -sSo x --url=https://a.example", "tar xzf a -C b",
		"psql -c DROP\tTABLE\tt", "cmd /c del /s a", "find . -name a -exec rm {} ;", "kubectl -n a delete pod b",
		"sed -i s/a/b/ c", "dd of=a", "ssh -p 1 a.example ls", "python3 -c a;b", "docker run -v a:b c", "cp -t a b",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		words := strings.Split(line, " ")
		call := Call{Name: words[0], Inner: func(string, []Word, Word) ([]Effect, bool) { return nil, false }}
		for _, word := range words[1:] {
			call.Args = append(call.Args, Word{Text: word, Unknown: strings.HasPrefix(word, "$")})
		}
		given := slices.Clone(call.Args)
		effects, _ := Effects(call)
		again, _ := Effects(call)
		if !slices.Equal(call.Args, given) || !reflect.DeepEqual(effects, again) {
			t.Fatalf("judging it changed its words or the tables: %v, and then %v", effects, again)
		}
		for _, e := range effects {
			if !slices.Contains(effectNames, e.Name) {
				t.Fatalf("it has the effect %q", e.Name)
			}
		}
	})
}
