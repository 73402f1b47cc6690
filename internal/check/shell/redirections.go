package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// redirections notes the files that they open, and returns the text of standard input.
func (r *reader) redirections(all []*syntax.Redirect, s state) (stdin word) {
	stdin.unknown = true
	hasDocument := slices.ContainsFunc(all, func(redirect *syntax.Redirect) bool {
		return among(redirect.Op.String(), "<< <<-")
	})
	for _, redirect := range all {
		number, text := "", word{unknown: true}
		if redirect.N != nil {
			number = redirect.N.Value
			r.dynamicIf(!isDigits(number)) // {name}> sets a variable
		}
		switch redirect.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			text = r.document(redirect, s)
		case syntax.WordHdoc:
			text = r.value(redirect.Word, s)
			text.text += "\n"
		default:
			r.open(redirect, number, hasDocument, s)
		}
		if isInput := strings.HasPrefix(redirect.Op.String(), "<"); number == "" && isInput ||
			number != "" && strings.Trim(number, "0") == "" {
			stdin = text
		}
	}
	return stdin
}

func (r *reader) open(redirect *syntax.Redirect, number string, hasDocument bool, s state) {
	op := redirect.Op
	for _, target := range r.fields([]*syntax.Word{redirect.Word}, s) {
		isCopy := op == syntax.DplIn || op == syntax.DplOut
		if isCopy && (target.text == "-" || isDigits(strings.TrimSuffix(target.text, "-"))) {
			r.reopens = r.reopens || target.text == "0"
			continue
		}
		// Bash expands the file after >& a second time.
		r.dynamicIf(target.numeric && !target.isDated() || isCopy && strings.ContainsAny(target.text, "$`<>*?[~\\'\"{"))
		files := r.resolve(target, s)
		if files == nil && target.text != "" && target.text != pipeText {
			files = []string{unknownFile}
		}
		if op == syntax.RdrIn || op == syntax.RdrInOut {
			r.reads = union(r.reads, files...)
			r.reopens = r.reopens || number != "" && number != "0"
		}
		if op != syntax.RdrIn {
			r.writes = union(r.writes, files...)
		}
		if among(op.String(), "> >| &> >&") && !hasDocument && !target.numeric {
			r.overwrites = union(r.overwrites, files...)
		}
	}
}

// document returns the text of a here-document.
func (r *reader) document(redirect *syntax.Redirect, s state) (text word) {
	if redirect.Hdoc == nil {
		return text
	}
	isQuoted := slices.ContainsFunc(redirect.Word.Parts, func(part syntax.WordPart) bool {
		plain, ok := part.(*syntax.Lit)
		return !ok || strings.Contains(plain.Value, `\`)
	})
	if isQuoted {
		text.text = redirect.Hdoc.Lit()
	} else {
		e := r.newExpansion(s)
		body := &syntax.Word{Parts: e.quoted(redirect.Hdoc.Parts)}
		text = e.finish(body, redirect.Hdoc, expand.Document)
		r.dynamicIf(text.unknown && !text.harmless)
		text.listed = false
	}
	if redirect.Op == syntax.DashHdoc {
		var trimmed strings.Builder
		for line := range strings.Lines(text.text) {
			trimmed.WriteString(strings.TrimLeft(line, "\t"))
		}
		text.text = trimmed.String()
	}
	return text
}
