package expr

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/check/shell"
	"github.com/tollbar/tollbar/internal/lazymap"
)

// ErrDynamicLine is what shell() gives for a line that is partly unknown, if no rule of the tool tests for that.
var ErrDynamicLine = errors.New("part of the line is unknown until it runs; " +
	"spell it out, or give the tool a rule that reads `dynamic`")

// SQLParser returns the statements in a text, as a JSON value. The dialect is "postgres" or "".
type SQLParser func(text, dialect string) (any, error)

// Machine is what expressions know of where the gate runs.
type Machine struct {
	Dir   string   // the policy's folder
	Files []string // the policy, the files that it names, the state and the program
	// Remote says that calls may come from machines whose files the gate cannot see.
	Remote bool
	SQL    SQLParser
	Coding *coding.Lists // for concerns()
	// Blind, if set, is the answer of each function that would look at files.
	Blind error
	// ReadsResultField, if set, reports whether a tool's rules read this field of a function's result.
	ReadsResultField func(tool, field string) bool
}

// scoped holds the functions that get the scope as a last argument, with how many the author may give.
var scoped = map[string][2]int{"path": {1, 2}, "within": {2, 2}, "shell": {1, 2}, "sql": {1, 2}}

// machinePrice is the cost of a scoped function. Past longest it grows no more, since each has limits of its own.
type machinePrice struct{ fixed, perByte, longest int64 }

func (p machinePrice) of(text string) int64 {
	return p.fixed + p.perByte*min(int64(len(text)), p.longest)
}

var machinePrices = map[string]machinePrice{
	"path":   {100, 2, realpath.MaxLength},
	"within": {200, 2, realpath.MaxLength},
	"shell":  {500, 10, 256 << 10},
	"sql":    {1000, 25, 128 << 10},

	"disposable": {300, 2, realpath.MaxLength},
}

// scopeOf returns the scope behind the hidden variable that a function is handed.
func scopeOf(sessionValue ref.Val) *Scope { return sessionValue.(*view).source.(session).Scope }

// withScope adapts a method of Scope that takes up to two texts into a CEL function, and caches its answers.
func withScope(name string, f func(s *Scope, first, second string) (any, error)) func(...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		first, isText := scalar(args[0]).(types.String)
		second, alsoText := scalar(args[1]).(types.String)
		if !isText {
			return types.NewErr("%s() takes text, not %s", name, kind(args[0]))
		} else if !alsoText && (args[1] != types.NullValue || name == "within") {
			return types.NewErr("%s() takes a folder as text, not %s", name, kind(args[1]))
		}
		s, key := scopeOf(args[2]), [3]string{name, string(first), string(second)}
		if s.asked[key] == nil {
			b := s.budget()
			b.spend(machinePrices[name].of(key[1] + key[2]))
			value, err := f(s, key[1], key[2])
			lazymap.Set(&s.asked, key, fromJSON(value))
			if err != nil {
				s.asked[key] = types.WrapErr(err)
			}
			size := jsonWeight(value)
			b.spend(size)
			b.keep(func() { b.allocate(mapBytes + size*entryBytes) })
		}
		return s.asked[key]
	}
}

// folder returns what relative paths start from, or "" if nothing does.
func (s *Scope) folder(base string) (string, error) {
	if s.Machine.Blind != nil {
		return "", s.Machine.Blind
	}
	if s.Machine.Remote && s.Cwd != "" {
		if _, err := os.Stat(s.Cwd); err != nil {
			return "", fmt.Errorf("the gate cannot see the folder %q, so it cannot tell where paths lead; "+
				"run it on the tool's machine", s.Cwd)
		}
	}
	if base == "" {
		return s.Cwd, nil
	}
	return realpath.Resolve(base, cmp.Or(s.Cwd, s.Machine.Dir))
}

func (s *Scope) path(text, base string) (any, error) {
	base, err := s.folder(base)
	if err != nil {
		return nil, err
	}
	return realpath.Resolve(text, base)
}

// within implements within(). A relative dir starts at the policy's folder, since the call's own moves with `cd`.
func (s *Scope) within(text, dir string) (any, error) {
	if dir == "" {
		return nil, errors.New("within() was given no folder")
	}
	path, err := s.path(text, "")
	if err != nil {
		return nil, err
	}
	dir, err = realpath.Resolve(dir, s.Machine.Dir)
	return err == nil && realpath.Within(path.(string), dir), err
}

func (s *Scope) shell(line, base string) (any, error) {
	base, err := s.folder(base)
	if err != nil {
		return nil, err
	}
	result, err := shell.Read(line, base)
	if err != nil {
		return nil, err
	}
	if s.overlooksGaps(result) {
		return nil, ErrDynamicLine
	}
	return result, nil
}

// overlooksGaps reports whether the tool's rules would take an incomplete reading of a line for the whole.
// One that only forbids `rm` would then pass `$(echo rm) x`.
func (s *Scope) overlooksGaps(line any) bool {
	lacksCommands, lacksArguments := shell.Gaps(line)
	if !lacksArguments || s.Machine.ReadsResultField == nil {
		return false
	}
	reads := func(field string) bool { return s.Machine.ReadsResultField(s.Tool, field) }
	if reads("dynamic") || reads("unknown") {
		return false
	}
	return lacksCommands || reads("args") || reads("paths") || reads("effects") || reads("causes")
}

// sql implements sql(). An event's first call is off the clock, since it may have to wait for the parser to be
// compiled.
func (s *Scope) sql(text, dialect string) (statements any, err error) {
	if s.Budget.hasParsedSQL {
		return s.Machine.SQL(text, dialect)
	}
	s.Budget.hasParsedSQL = true
	s.Budget.offClock(func() { statements, err = s.Machine.SQL(text, dialect) })
	return statements, err
}

// ownFiles is the variable `gate`.
type ownFiles struct{ *Machine }

func (ownFiles) keys() ([]string, error) { return fields["gate"], nil }

func (m ownFiles) find(field string) ref.Val {
	switch field {
	case "dir":
		return types.String(m.Dir)
	case "files":
		return types.NewStringList(adapter{}, m.Files)
	}
	return nil
}
