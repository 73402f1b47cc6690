package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

func (r *reader) statements(all []*syntax.Stmt, s state) outcome {
	out := either(s)
	for _, stmt := range all {
		out = r.statement(stmt, out.any())
	}
	return out
}

func (r *reader) statement(stmt *syntax.Stmt, s state) outcome {
	defer r.leave()
	if !r.enter() || stmt == nil {
		return either(s)
	}
	if len(s.dirs) > maxFolders {
		r.dynamic, s.dirs = true, s.dirs[:maxFolders]
	}
	getsListing := r.pipedListing == stmt && onlyHidesErrors(stmt.Redirs)
	piped := r.piped
	r.pipedListing, r.piped = nil, pipedInput{}
	written := len(r.writes)
	stdin := r.input(stmt, r.redirections(stmt.Redirs, s), piped)
	r.lastInput = stdin
	stdin.listed = getsListing
	first, opened := len(r.commands), r.writes[written:]
	out := r.command(stmt.Cmd, stdin, s)
	r.addTruncation(stmt, first, opened)
	if len(stmt.Redirs) > 0 { // if one fails, the command does not run
		out.failed = out.failed.or(s)
	}
	switch {
	case stmt.Background:
		return either(s.with("!", someNumber))
	case stmt.Negated:
		return outcome{out.failed, out.ok}
	}
	return out
}

func (r *reader) command(command syntax.Command, stdin word, s state) outcome {
	switch c := command.(type) {
	case nil:
	case *syntax.CallExpr:
		return r.call(c, stdin, s)
	case *syntax.DeclClause:
		return either(r.declare(c, s))
	case *syntax.BinaryCmd:
		return r.binary(c, s)
	case *syntax.Block:
		return r.statements(c.Stmts, s)
	case *syntax.Subshell:
		r.statements(c.Stmts, s)
	case *syntax.IfClause:
		return r.branch(c, s)
	case *syntax.CaseClause:
		r.compared(c.Word, s)
		for _, item := range c.Items {
			for _, pattern := range item.Patterns {
				r.value(pattern, s)
			}
			s = s.or(r.statements(item.Stmts, s).any()) // one case may fall into the next
		}
	case *syntax.WhileClause:
		return either(r.repeat(s, func(s state) state {
			s = r.statements(c.Cond, s).any()
			return s.or(r.statements(c.Do, s).any())
		}))
	case *syntax.ForClause:
		return either(r.forLoop(c, s))
	case *syntax.FuncDecl:
		r.define(c)
	case *syntax.TimeClause:
		r.record("time", nil, nil)
		return r.statement(c.Stmt, s).or(either(s)) // a shell without the keyword runs the program
	case *syntax.TestClause:
		r.test(c.X, s)
	case *syntax.ArithmCmd:
		r.dynamicIf(!isArithmetic(c.X, s))
		r.substitutions(c, s)
	default:
		r.dynamic = true
		r.substitutions(c, s)
	}
	return either(s)
}

func (r *reader) binary(c *syntax.BinaryCmd, s state) outcome {
	first := len(r.commands)
	left := r.statement(c.X, s)
	switch c.Op {
	case syntax.AndStmt:
		right := r.statement(c.Y, left.ok)
		return outcome{right.ok, right.failed.or(left.failed)}
	case syntax.OrStmt:
		right := r.statement(c.Y, left.failed)
		return outcome{right.ok.or(left.ok), right.failed}
	}
	if c.Op == syntax.Pipe && isListing(r.plainCommand(c.X, first)) {
		r.pipedListing = c.Y
	}
	r.piped = r.pipeFrom(c, first)
	// Some shells run the end of a pipe in the shell itself.
	return either(s.or(r.statement(c.Y, s).any()))
}

func (r *reader) branch(c *syntax.IfClause, s state) outcome {
	defer r.leave()
	if !r.enter() || c == nil {
		return either(s)
	}
	condition := r.statements(c.Cond, s)
	then := r.statements(c.Then, condition.ok)
	if len(c.Cond) == 0 { // an else
		return then
	}
	return then.or(r.branch(c.Else, condition.failed))
}

// iteration reads a body that break, continue or return may leave early.
func (r *reader) iteration(s state, body func(state) state) state {
	outer := r.jumped
	r.jumped = state{}
	s = body(s).or(r.jumped)
	r.jumped = outer.or(r.jumped) // a jump may leave several loops
	return s
}

// repeat reads a body until another turn would show nothing new, and lists that last turn's commands.
func (r *reader) repeat(s state, body func(state) state) state {
	for listed := len(r.commands); ; r.commands = r.commands[:listed] {
		functions, hasRun := len(r.functions), [2]bool{r.hasRun, r.hasRunOthers}
		next := s.or(r.iteration(s, body))
		if r.dynamic || r.err != nil ||
			next.equal(s) && functions == len(r.functions) && hasRun == [2]bool{r.hasRun, r.hasRunOthers} {
			return next
		}
		s = next
	}
}

func (r *reader) forLoop(c *syntax.ForClause, s state) state {
	body := func(s state) state { return r.statements(c.Do, s).any() }
	if name, ok := counterOf(c.Loop, s); ok {
		return r.repeat(r.assign(name, someNumber, s), func(s state) state {
			s = r.iteration(s, body) // `continue` leads to the loop's test too
			_, isStillCounter := counterOf(c.Loop, s)
			r.dynamicIf(!isStillCounter || !s.vars[name].isNumber())
			return s.with(name, someNumber)
		})
	}
	loop, ok := c.Loop.(*syntax.WordIter)
	if !ok || c.Select || !loop.InPos.IsValid() {
		r.dynamic = true
		r.substitutions(c.Loop, s)
		return r.repeat(s, body)
	}
	bodyWith := func(item word) func(state) state {
		return func(s state) state { return body(r.assign(loop.Name.Value, item, s)) }
	}
	if r.isSequence(loop.Items, s) {
		return r.repeat(s, bodyWith(someTurn))
	}
	items := r.arguments(loop.Items, s)
	if hasUnknown(items) {
		note(&r.variables.computed, loop.Name.Value)
	}
	var after state // any turn may be the last
	for _, item := range items {
		if item.mayBeSeveral() { // for a glob, the line itself may add files, or take them away
			s = r.repeat(s, bodyWith(item))
		} else {
			s = r.iteration(s, bodyWith(item))
		}
		after = after.or(s)
	}
	if len(items) == 0 {
		r.iteration(s, bodyWith(word{}))
	}
	return after.or(s)
}

type function struct {
	*syntax.FuncDecl
	called, running bool
}

func (r *reader) define(c *syntax.FuncDecl) {
	if c.Name == nil {
		r.unknownCommand()
		return
	}
	r.dynamicIf(c.Name.Value == "command_not_found_handle")
	if !slices.ContainsFunc(r.functions, func(f *function) bool { return f.FuncDecl == c }) {
		r.functions = append(r.functions, &function{FuncDecl: c})
	}
}

func (r *reader) isFunction(name string) bool {
	return slices.ContainsFunc(r.functions, func(f *function) bool { return f.Name.Value == name })
}

// callFunctions reads each function of that name, since any of them may be the one in force.
func (r *reader) callFunctions(name string, args []word, s state) (after state) {
	for _, f := range r.functions {
		if f.Name.Value != name {
			continue
		}
		r.dynamicIf(f.running)
		if !f.running {
			f.called, f.running = true, true
			after = after.or(s).or(r.iteration(s.withArguments(args), func(s state) state {
				return r.statement(f.Body, s).any()
			}))
			f.running = false
		}
	}
	return after
}

type trap struct {
	script word
	atExit bool
}

// deferred reads the traps, and the functions that nothing called. They may run at any point.
func (r *reader) deferred() {
	r.hasRun, r.hasRunOthers = true, true
	for traps, functions := 0, 0; r.err == nil; {
		s := state{dirs: r.visited}
		switch {
		case traps < len(r.traps):
			t, defined := r.traps[traps], len(r.functions)
			r.changed = false
			r.script(t.script, s)
			r.dynamicIf(!t.atExit && (r.changed || len(r.functions) > defined))
			traps++
		case functions < len(r.functions):
			if f := r.functions[functions]; !f.called {
				r.callFunctions(f.Name.Value, nil, s)
			}
			functions++
		default:
			return
		}
	}
}
