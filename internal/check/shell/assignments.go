package shell

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// variableUses is what a line does with variables whose values are unknown. Such a value may be kept in a variable,
// since each use of it is unknown in turn. It may not reach a program through the environment, where nobody sees it.
type variableUses struct {
	computed, read, exported map[string]bool
	input, extended          map[string]bool // by the command `read`, and as in X=$X:lib
	exportsAll               bool            // `set -a`
}

func note(names *map[string]bool, name string) {
	if *names == nil {
		*names = map[string]bool{}
	}
	(*names)[name] = true
}

// mayReachPrograms reports whether an unknown value may be in a program's environment. One that the line never reads
// can have no other purpose.
func (u variableUses) mayReachPrograms() bool {
	for name := range u.extended {
		if u.computed[name] || u.input[name] {
			return true
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(u.computed)), func(name string) bool {
		_, isInherited := os.LookupEnv(name)
		return isInherited || name == "HOME" || u.exportsAll || u.exported[name] || !u.read[name]
	})
}

// setVariable reads an assignment. It is exported if it comes before a command, or after `export`.
func (r *reader) setVariable(a *syntax.Assign, isExported bool, from, to state) (value word, after state) {
	name := a.Name.Value
	if isExported {
		note(&r.variables.exported, name)
	}
	if a.Array != nil && a.Index == nil && !a.Append && !isExported {
		return word{unknown: true}, r.setArray(name, a.Array, from)
	}
	if added, ok := r.extension(a, from); ok {
		note(&r.variables.extended, name)
		if name == "PATH" && r.areToolFolders(added) {
			return r.asWritten(a.Value), to
		}
		return r.asWritten(a.Value), r.assign(name, word{unknown: true}, to)
	}
	value = r.assigned(a, from)
	if value.unknown && !a.Append && (!value.harmless || name == "HOME") {
		note(&r.variables.computed, name)
	}
	return value, r.assign(name, value, to)
}

// inheritedText stands for a variable's value from the environment. It is random, so that no line can spell it.
var inheritedText = sync.OnceValue(rand.Text)

// extension returns the text that an assignment adds to a variable from the environment, as in X=$X:lib.
func (r *reader) extension(a *syntax.Assign, s state) (added word, ok bool) {
	if _, isSet := s.vars[a.Name.Value]; isSet || a.Value == nil || a.Append || a.Index != nil {
		return word{}, false
	}
	var without func(parts []syntax.WordPart) []syntax.WordPart
	without = func(parts []syntax.WordPart) (rest []syntax.WordPart) {
		for _, part := range parts {
			switch p := part.(type) {
			case *syntax.DblQuoted:
				rest = append(rest, &syntax.DblQuoted{Parts: without(p.Parts)})
			case *syntax.ParamExp:
				if !isOnlyValue(p) || p.Param.Value != a.Name.Value || p.Length ||
					p.Exp != nil && !among(p.Exp.Op.String(), ":- - :+ +") {
					rest = append(rest, p)
					continue
				}
				ok = true
				rest = append(rest, &syntax.Lit{Value: inheritedText()})
				if p.Exp != nil && p.Exp.Word != nil {
					rest = append(rest, without(p.Exp.Word.Parts)...)
				}
			default:
				rest = append(rest, part)
			}
		}
		return rest
	}
	parts := without(a.Value.Parts)
	if !ok {
		return word{}, false
	}
	added = r.partialValue(&syntax.Word{Parts: parts}, s)
	r.dynamicIf(added.unknown && !added.harmless)
	return added, true
}

// toolFolder matches where installers put programs, with ~ for the home folder.
var toolFolder = lazy.Regexp(`^(/usr|/opt|~/go|~/\.\w[\w-]*)(/\w[\w.@+-]*)*/(s?bin|shims)/?$`)

// areToolFolders reports whether a value of PATH adds only folders of installed tools, outside where the line works.
// Those are taken on trust, as the PATH itself is.
func (r *reader) areToolFolders(path word) bool {
	home, _ := os.UserHomeDir()
	isWorkedIn := func(dir string) bool {
		return slices.ContainsFunc(r.visited, func(start string) bool {
			return realpath.Within(dir, repositoryTop(start))
		})
	}
	for dir := range strings.SplitSeq(path.text, ":") {
		spelt := dir
		if rest, isInHome := strings.CutPrefix(dir, home+"/"); isInHome {
			spelt = "~/" + rest
		}
		if dir != inheritedText() && (!filepath.IsAbs(dir) || !toolFolder().MatchString(spelt) || isWorkedIn(dir)) {
			return false
		}
	}
	return path.isExact()
}

// itemsOf returns the name under which a state holds an array's items, each followed by a NUL.
func itemsOf(name string) string { return name + "[@]" }

// setArray reads name=(items).
func (r *reader) setArray(name string, array *syntax.ArrayExpr, s state) state {
	var all word
	for _, element := range array.Elems {
		if element.Index != nil || element.Value == nil {
			r.dynamic = true
			r.substitutions(element, s)
			continue
		}
		for _, item := range r.fields([]*syntax.Word{element.Value}, s) {
			r.dynamicIf(item.numeric)
			all.text, all.globbed = all.text+item.text+"\x00", all.globbed || item.globbed
		}
	}
	return r.assign(name, word{unknown: true}, s).with(itemsOf(name), all)
}

// items returns the words of "${name[@]}", if a word is just that and the array is known.
func (r *reader) items(w *syntax.Word, s state) (items []word, ok bool) {
	quoted, isQuoted := w.Parts[0].(*syntax.DblQuoted)
	if !isQuoted || len(w.Parts) != 1 || len(quoted.Parts) != 1 {
		return nil, false
	}
	p, isParameter := quoted.Parts[0].(*syntax.ParamExp)
	if !isParameter || p.Param == nil || p.Index == nil || r.asWritten(w).text != `"${`+itemsOf(p.Param.Value)+`}"` {
		return nil, false
	}
	all, ok := s.vars[itemsOf(p.Param.Value)]
	r.words += strings.Count(all.text, "\x00")
	r.text += len(all.text)
	if !ok || r.words > maxWords || r.text > maxText {
		return nil, false
	}
	for rest := all.text; rest != ""; {
		item := word{globbed: all.globbed}
		item.text, rest, _ = strings.Cut(rest, "\x00")
		items = append(items, item)
	}
	return items, true
}
