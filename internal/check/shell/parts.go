package shell

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// parts decides whether the parts of a word are known, and reads the commands in them.
func (e *expansion) parts(parts []syntax.WordPart) []syntax.WordPart {
	hasBraces := slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
		text, ok := part.(*syntax.Lit)
		return ok && strings.Contains(text.Value, "{")
	})
	parts = slices.Clone(parts)
	for i, part := range parts {
		known := true
		switch p := part.(type) {
		case *syntax.Lit:
			// Braces may put a name after a lone $.
			known = e.isPlain(p.Value, i == 0) && !(hasBraces && strings.Contains(p.Value, "$"))
		case *syntax.SglQuoted:
			known = !p.Dollar || !strings.Contains(p.Value, `\c`) && !strings.Contains(p.Value, `\x{`)
		case *syntax.DblQuoted:
			parts[i] = &syntax.DblQuoted{Parts: e.quoted(p.Parts)}
		case *syntax.ProcSubst:
			e.statements(p.Stmts, e.state)
			parts[i] = &syntax.Lit{Value: pipeText}
		case *syntax.ParamExp:
			parts[i] = e.dollar(p)
			// Braces expand first, so $a{b,c} reads $ab and $ac.
			if i+1 < len(parts) && p.Short {
				next, ok := parts[i+1].(*syntax.Lit)
				known = !ok || strings.IndexAny(next.Value, "{,}") != 0
			}
		default:
			parts[i] = e.dollar(p)
		}
		e.result.unknown = e.result.unknown || !known
	}
	return parts
}

// isPlain reports whether unquoted text needs no more than the home folder.
func (e *expansion) isPlain(text string, first bool) bool {
	for i, c := range text {
		switch {
		case c != '~' || i == 0 && !first || i > 0 && !strings.ContainsRune("{,=:", rune(text[i-1])):
		case i+1 == len(text) || strings.ContainsRune("/,}:", rune(text[i+1])):
			if home, ok := e.state.vars["HOME"]; !ok || !home.isExact() {
				return false
			}
		case i == 0 || text[i+1] != '=':
			return false // another user's home, or ~-
		}
	}
	return true
}

func (e *expansion) quoted(parts []syntax.WordPart) []syntax.WordPart {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if _, isText := part.(*syntax.Lit); !isText {
			parts[i] = e.dollar(part)
		}
	}
	return parts
}

// dollar handles a part that is replaced by a value.
func (e *expansion) dollar(part syntax.WordPart) syntax.WordPart {
	value, isGap := word{unknown: true}, false
	switch p := part.(type) {
	case *syntax.CmdSubst:
		value, isGap = e.output(p, e.state), true
		e.outputs[p] = value.text
	case *syntax.ParamExp:
		value = parameter(p, e.state)
		isGap = isOnlyValue(p)
		if p.Param != nil {
			note(&e.variables.read, p.Param.Value)
		}
		e.substitutions(p, e.state)
	case *syntax.ArithmExp:
		if isArithmetic(p.X, e.state) {
			value = someNumber
		}
		e.substitutions(p, e.state)
	}
	e.text += len(value.text)
	if value.unknown && isGap {
		value.harmless = value.harmless && (e.gap.harmless || !e.gap.unknown)
		e.gap = value
		return part
	}
	e.result.unknown = e.result.unknown || value.unknown
	e.result.globbed = e.result.globbed || value.globbed
	e.result.numeric = e.result.numeric || value.numeric
	if value == someNumber {
		return &syntax.Lit{Value: numberText}
	}
	return part
}

// isOnlyValue reports whether an expansion does no more than give a value.
// Other forms can set a variable, or evaluate one.
func isOnlyValue(p *syntax.ParamExp) bool {
	if p.Param == nil || p.Excl || p.Index != nil || p.Slice != nil || p.Repl != nil {
		return false
	}
	if p.Exp == nil {
		return true
	}
	return among(p.Exp.Op.String(), ":- - :+ + # ## % %%") && (p.Exp.Word == nil || areOnlyValues(p.Exp.Word.Parts))
}

func areOnlyValues(parts []syntax.WordPart) bool {
	return !slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
		switch p := part.(type) {
		case *syntax.Lit:
			return strings.ContainsAny(p.Value, `\<>`)
		case *syntax.DblQuoted:
			return !areOnlyValues(p.Parts)
		case *syntax.ParamExp:
			return !isOnlyValue(p)
		}
		return true
	})
}

// isPlainReplacement reports whether ${x/a/b} has only text that every shell takes as it is.
func isPlainReplacement(r *syntax.Replace) bool {
	return plainText().MatchString(r.Orig.Lit()) && (r.With == nil || plainText().MatchString(r.With.Lit()))
}

var plainText = lazy.Regexp(`^[\w.-]+$`)

// substitutions reads each command in a node that is not otherwise followed.
func (r *reader) substitutions(node syntax.Node, s state) {
	syntax.Walk(node, func(n syntax.Node) bool {
		stmt, isStatement := n.(*syntax.Stmt)
		if isStatement {
			r.statement(stmt, s)
		}
		if p, ok := n.(*syntax.ParamExp); ok && p.Slice != nil { // Walk may leave these out
			for _, bound := range []syntax.ArithmExpr{p.Slice.Offset, p.Slice.Length} {
				if bound != nil {
					r.substitutions(bound, s)
				}
			}
		}
		return !isStatement
	})
}

// parameter returns the value that an expansion starts from, if the rest of it is plain.
func parameter(p *syntax.ParamExp, s state) word {
	unknown := word{unknown: true}
	if p.Param == nil || p.Excl || p.Slice != nil || p.Names != 0 {
		return unknown
	}
	name := p.Param.Value
	value, known := s.vars[name]
	switch index, _ := p.Index.(*syntax.Word); {
	case name == "PIPESTATUS" && index != nil && index.Lit() == "0":
		value, known = someNumber, true
	case p.Index != nil:
		return unknown
	case among(name, "? $ # RANDOM SECONDS"):
		value, known = someNumber, true
	case name == "PWD":
		value, known = s.folder()
		if !known {
			value, known = word{unknown: true, harmless: true}, true
		}
	}
	switch {
	case !known:
		return unknown
	case p.Length:
		return someNumber
	case p.Repl != nil && (value.numeric || p.Repl.Orig == nil || !isPlainReplacement(p.Repl)):
		return unknown
	case value.unknown && p.Exp != nil, value.listed && value.text != s.place():
		return unknown
	case p.Exp == nil:
		return value
	case value.numeric || !among(p.Exp.Op.String(), "# ## % %% :-") || p.Exp.Word == nil || p.Exp.Word.Lit() == "" ||
		strings.ContainsAny(p.Exp.Word.Lit(), `~\<>`):
		return unknown
	}
	return value
}

func (s state) folder() (dir word, known bool) {
	return word{text: s.dirs[0]}, len(s.dirs) == 1 && filepath.IsAbs(s.dirs[0])
}

// output reads a substitution, and returns what it prints where that is certain.
func (r *reader) output(c *syntax.CmdSubst, s state) word {
	name, args, redirections := r.loneCommand(c)
	if name == "cat" && len(args) == 0 && len(redirections) == 1 && redirections[0].Hdoc != nil {
		r.record(name, nil, nil)
		return r.redirections(redirections, s)
	}
	first, isUntouched := len(r.commands), !r.hasRun && !r.setsGitVariable && len(r.writes) == 0
	r.statements(c.Stmts, s)
	r.dynamicIf(c.TempFile || c.ReplyVar) // these run in the shell itself
	if len(c.Stmts) != 1 {
		return word{unknown: true}
	}
	if r.endsInCount(c.Stmts[0]) {
		return someNumber
	}
	command := r.plainCommand(c.Stmts[0], first)
	if output, ok := r.computedOutput(command, s); ok {
		return output
	}
	return printed(command, s, isUntouched)
}

// loneCommand returns the command of a substitution that has only one.
func (r *reader) loneCommand(c *syntax.CmdSubst) (name string, args []*syntax.Word, redirections []*syntax.Redirect) {
	if len(c.Stmts) != 1 {
		return "", nil, nil
	}
	call, ok := c.Stmts[0].Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 || r.isFunction(call.Args[0].Lit()) {
		return "", nil, nil
	}
	return call.Args[0].Lit(), call.Args[1:], c.Stmts[0].Redirs
}

// isSequence reads a loop's items if they are $(seq 1 10) or the like.
func (r *reader) isSequence(items []*syntax.Word, s state) bool {
	if len(items) != 1 || len(items[0].Parts) != 1 {
		return false
	}
	c, ok := items[0].Parts[0].(*syntax.CmdSubst)
	if !ok {
		return false
	}
	name, args, redirections := r.loneCommand(c)
	if name != "seq" || len(redirections) > 0 ||
		slices.ContainsFunc(args, func(w *syntax.Word) bool { return !isDigits(w.Lit()) }) {
		return false
	}
	r.statements(c.Stmts, s)
	return true
}
