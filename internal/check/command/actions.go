package command

import (
	"path"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/hint"
)

// apply returns the effects of one action of a row that matched.
func (m match) apply(act action) []Effect {
	e := Effect{Name: act.name, Word: m.phrase(m.words...)}
	words := m.selected(act.selectors)
	switch act.name {
	case Deletes, DiscardsWork, uploads:
		e.Paths = m.paths(words, slices.Contains(act.selectors, "top"))
		for _, part := range []string{"tracked", "untracked", "ignored"} {
			if slices.Contains(act.selectors, part) {
				e.Part = part
			}
		}
	case ReachesHost:
		e.Hosts = hosts(words)
	case "remote":
		words = slices.DeleteFunc(words, func(w Word) bool { return !isRemote(w) })
		if len(words) == 0 {
			return nil
		}
		e.Name, e.Hosts = ReachesHost, hosts(words)
	case "runs", "runs-line", "runs-remote", "runs-windows":
		return m.inner(act, words)
	default:
		if !slices.Contains(effectNames, act.name) {
			return m.statements(act.name, words)
		}
	}
	return []Effect{e}
}

// phrase returns the program's name and some of its words, short enough for a message.
func (a *arguments) phrase(words ...string) string {
	return hint.Clip(strings.TrimSpace(a.Name+" "+strings.Join(words, " ")), 80)
}

// selected returns the words that an action's brackets name.
func (m match) selected(selectors []string) (words []Word) {
	all := make([]Word, len(m.operands))
	for i, o := range m.operands {
		all[i] = o.Word
	}
	rest := all[m.end:]
	one, lastOperand := min(1, len(rest)), max(0, len(all)-1)
	for _, selector := range selectors {
		switch selector {
		case "rest":
			words = append(words, rest...)
		case "first":
			words = append(words, rest[:one]...)
		case "but-first":
			words = append(words, rest[one:]...)
		case "last":
			words = append(words, rest[len(rest)-one:]...)
		case "but-last":
			words = append(words, rest[:len(rest)-one]...)
		case "urls":
			words = append(words, having(rest, "://", true)...)
		case "but-settings":
			words = append(words, having(rest, "=", false)...)
		case "1...", "2...", "3...":
			words = append(words, all[min(int(selector[0]-'1'), len(all)):]...)
		case "target":
			words = append(words, all[lastOperand:]...)
		case "sources":
			words = append(words, all[:lastOperand]...)
		case "found":
			words = append(words, Word{Unknown: true, IsFile: true})
		case "tracked", "untracked", "ignored":
		case "stdin":
			words = append(words, m.Stdin)
		case ".", "top":
			words = append(words, Word{Text: "."})
		default:
			words = append(words, m.picked(selector)...)
		}
	}
	return words
}

// having returns the words that have a mark in them, or those that lack it.
func having(words []Word, mark string, wanted bool) []Word {
	return slices.DeleteFunc(slices.Clone(words), func(w Word) bool { return strings.Contains(w.Text, mark) != wanted })
}

// attachedFiles returns the files that values name as curl's do: @FILE, or name=@FILE;type=x, or name=<FILE.
func attachedFiles(values []Word) (files []Word) {
	for _, w := range values {
		if start := strings.IndexAny(w.Text, "@<"); start >= 0 {
			w.Text, _, _ = strings.Cut(w.Text[start+1:], ";")
			files = append(files, w)
		}
	}
	return files
}

// picked returns the words of a selector that is no keyword, or of after-dashes.
func (m match) picked(selector string) (words []Word) {
	if strings.HasPrefix(selector, `"`) {
		return []Word{{Text: strings.Trim(selector, `"`)}}
	}
	if options, ok := strings.CutPrefix(selector, "@"); ok {
		return attachedFiles(m.picked(options))
	}
	if m.program.isOption(selector) {
		names := strings.Split(selector, "|")
		for i, name := range names {
			names[i] = m.program.spelling(name)
		}
		return m.valuesOf(names)
	}
	for _, o := range m.operands {
		value, hasPrefix := strings.CutPrefix(o.Text, selector)
		switch {
		case selector == "after-dashes" && o.afterDashes:
			words = append(words, o.Word)
		case hasPrefix:
			words = append(words, Word{Text: value, Unknown: o.Unknown})
		}
	}
	return words
}

// folder returns where the options before the subcommand say that paths start from.
func (a *arguments) folder() (dir string) {
	for _, o := range a.options {
		if o.position == 0 && a.program.isAmong(o.name, a.program.folder) {
			dir = within(dir, o.value.Text)
		}
	}
	return dir
}

// within joins without cleaning, since .. after a link does not undo it.
func within(dir, name string) string {
	if dir == "" || path.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}

func (m match) paths(words []Word, isTop bool) (paths []Path) {
	isElsewhere := slices.ContainsFunc(m.options, func(o option) bool {
		return m.program.isAmong(o.name, m.program.elsewhere) ||
			o.value.Unknown && m.program.isAmong(o.name, m.program.folder)
	})
	if isElsewhere || len(words) == 0 {
		return []Path{{}}
	}
	dir := m.folder()
	for _, w := range words {
		isPattern := strings.ContainsAny(w.Text, "*?[") || strings.HasPrefix(w.Text, ":")
		// Bash takes the backslashes out of a Windows path, so what is left may name some other file, or none.
		isMisread := m.program.has("any-case") && (m.Exists == nil || !m.Exists(w.Text))
		switch {
		case w.IsFile && dir == "":
			paths = append(paths, Path{IsListed: true})
		case w.Unknown, isMisread, isRemote(w) && m.program.copiesRemotely():
			paths = append(paths, Path{})
		case isPattern && m.program.has("pathspecs"):
			paths = append(paths, Path{Text: within(dir, "."), IsTop: true})
		default:
			paths = append(paths, Path{Text: within(dir, w.Text), IsTop: isTop})
		}
	}
	return paths
}

// copiesRemotely reports whether the program takes host:path for a file on another machine.
func (p *program) copiesRemotely() bool {
	return slices.ContainsFunc(p.rows, func(r row) bool {
		return slices.ContainsFunc(r.operands, func(c choice) bool { return slices.Contains(c, "<remote>") })
	})
}

// inner returns the effects of a command that this one runs. That may be in another folder or on another machine,
// so its paths are unknown.
func (m match) inner(act action, words []Word) (effects []Effect) {
	if len(words) == 0 {
		return nil
	}
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.Text
	}
	line := strings.Join(texts, " ")
	complete := true
	switch {
	case act.name == "runs":
		effects, _ = m.Inner("", words, m.Stdin)
	case slices.ContainsFunc(words, func(w Word) bool { return w.Unknown }):
		effects = []Effect{{Name: Unknown, Word: m.phrase(m.firstUnknown)}}
	case act.name == "runs-windows":
		effects = m.windowsLine(line)
	default:
		effects, complete = m.Inner(line, nil, m.Stdin)
	}
	if act.name == "runs-remote" && !complete {
		effects = append(effects, Effect{Name: changesRemote, Word: m.Name})
	}
	for i, e := range effects {
		if e.Paths != nil {
			effects[i].Paths = []Path{{}}
		}
	}
	return effects
}
