package shell

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// word is an argument or a value, after expansion.
type word struct {
	text     string
	unknown  bool // the text is as it was written
	globbed  bool // it depends on the files that are there now
	numeric  bool // it has numberText, hashText or a time in it
	listed   bool // it is unknown, but only names files that another command of the line found
	harmless bool // it is unknown, but only by the output of commands that print facts such as the date
	single   bool // it is unknown, but quoted, so it is one argument
	piped    bool // it is standard input that counts as unknown, although this is its text
}

// numberText stands for a number that is not known until the line runs, such as $?.
const numberText = "$N"

// pipeText stands for the file that <(...) or >(...) gives.
const pipeText = "/dev/fd/63"

var someNumber = word{text: numberText, numeric: true}

func (w word) isExact() bool      { return !w.unknown && !w.globbed && !w.numeric }
func (w word) mayBeSeveral() bool { return w.unknown || w.globbed }
func (w word) isNumber() bool {
	return w == someNumber || w == someEpoch || w == someTurn || w.isExact() && isDigits(w.text)
}

// isDigits reports whether text is a decimal number. Bash reads 08 as bad octal.
func isDigits(text string) bool {
	return text == "0" || text != "" && text[0] != '0' && strings.Trim(text, "0123456789") == ""
}

func hasUnknown(words []word) bool {
	return slices.ContainsFunc(words, func(w word) bool { return w.unknown })
}

func texts(words []word) []string {
	all := make([]string, len(words))
	for i, w := range words {
		all[i] = w.text
	}
	return all
}

// joined returns the words as one, as eval takes them.
func joined(words []word) word {
	return word{
		text: strings.Join(texts(words), " "), unknown: slices.ContainsFunc(words, func(w word) bool {
			return !w.isExact()
		}),
	}
}

// expansion is the expanding of one word.
type expansion struct {
	*reader
	state   state
	result  word // only the flags
	outputs map[*syntax.CmdSubst]string
	gap     word // the last part of which only the value is unknown; it is harmless if all of them are
}

func (r *reader) newExpansion(s state) *expansion {
	return &expansion{reader: r, state: s, outputs: map[*syntax.CmdSubst]string{}}
}

func (e *expansion) isUnknown() bool { return e.gap.unknown || e.isUnfollowable() }

// isUnfollowable reports whether the word may do more than give a value, or could not be expanded.
func (e *expansion) isUnfollowable() bool {
	return e.result.unknown || e.words > maxWords || e.text > maxText
}

func (e *expansion) config(dir string) *expand.Config {
	return &expand.Config{
		Env: expand.FuncEnviron(func(name string) string {
			if name == "PWD" {
				return dir
			}
			return e.state.vars[name].text
		}),
		CmdSubst: func(w io.Writer, c *syntax.CmdSubst) error {
			_, err := io.WriteString(w, e.outputs[c])
			return err
		},
		ReadDir2: e.readDir,
	}
}

func (e *expansion) readDir(dir string) ([]fs.DirEntry, error) {
	e.result.globbed = true
	if !filepath.IsAbs(dir) || e.entries > maxEntries {
		e.result.unknown = true
		return nil, fs.ErrNotExist
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() { // opening a named pipe would wait
		return nil, fs.ErrNotExist
	}
	entries, err := os.ReadDir(dir)
	e.entries += len(entries) + 1
	if err != nil {
		e.result.unknown = e.result.unknown || errors.Is(err, fs.ErrPermission)
		return nil, fs.ErrNotExist
	}
	return entries, nil
}

// fields expands words that must be known for the line to be followed.
func (r *reader) fields(words []*syntax.Word, s state) []word {
	all := r.arguments(words, s)
	r.dynamicIf(hasUnknown(all))
	return all
}

// arguments expands words as a command's arguments.
func (r *reader) arguments(words []*syntax.Word, s state) (all []word) {
	for _, w := range words {
		if items, ok := r.items(w, s); ok {
			all = append(all, items...)
			continue
		}
		e := r.newExpansion(s)
		plain := &syntax.Word{Parts: e.parts(w.Parts)}
		found := e.fieldsIn(s.dirs[0], plain)
		for _, dir := range s.dirs[1:] {
			if e.result.globbed {
				found = union(found, e.fieldsIn(dir, plain)...)
			}
		}
		if e.isUnknown() {
			r.dynamicIf(e.isUnfollowable())
			all = append(all, e.unknownWord(w))
			continue
		}
		for _, text := range found {
			e.result.text = text
			all = append(all, e.result)
		}
	}
	return all
}

// unknownWord returns a word that has a gap, with what is known of it all the same.
func (e *expansion) unknownWord(w *syntax.Word) word {
	written := e.asWritten(w)
	parts := w.Parts
	if quoted, ok := parts[0].(*syntax.DblQuoted); ok && len(parts) == 1 {
		parts = quoted.Parts
	}
	written.listed = e.gap.listed && len(parts) == 1
	written.harmless, written.single = e.gap.harmless, isOneField(w, written.text)
	return written
}

func (e *expansion) fieldsIn(dir string, w *syntax.Word) (found []string) {
	if e.isUnknown() {
		return nil
	}
	for text, err := range expand.FieldsSeq(e.config(dir), w) {
		e.words++
		e.text += len(text)
		if err != nil || e.isUnknown() {
			e.result.unknown = true
			break
		}
		found = append(found, text)
	}
	return found
}

// value expands a word that is neither split nor globbed, and must be known for the line to be followed.
func (r *reader) value(w *syntax.Word, s state) word {
	value := r.partialValue(w, s)
	r.dynamicIf(value.unknown)
	return value
}

// compared expands a word that is only compared with another. A variable in it may be unknown.
func (r *reader) compared(w *syntax.Word, s state) word {
	listed := len(r.commands)
	value := r.partialValue(w, s)
	r.dynamicIf(value.unknown && !value.harmless && len(r.commands) > listed)
	return value
}

// partialValue is value for a word that may have gaps.
func (r *reader) partialValue(w *syntax.Word, s state) word {
	if w == nil {
		return word{}
	}
	e := r.newExpansion(s)
	return e.finish(&syntax.Word{Parts: e.parts(w.Parts)}, w, expand.AssignValue)
}

func (e *expansion) finish(plain, written *syntax.Word, how func(*expand.Config, *syntax.Word) (string, error)) word {
	if !e.isUnknown() {
		text, err := how(e.config(e.state.dirs[0]), plain)
		e.text += len(text)
		if err == nil {
			e.result.text = text
			return e.result
		}
	}
	e.dynamicIf(e.isUnfollowable() || !e.gap.unknown)
	return e.unknownWord(written)
}

func (r *reader) asWritten(w *syntax.Word) word {
	var text strings.Builder
	if r.err != nil || r.text > maxText || syntax.NewPrinter().Print(&text, w) != nil {
		return word{text: unknownName, unknown: true}
	}
	r.text += text.Len()
	return word{text: text.String(), unknown: true}
}
