package shell

import (
	"maps"
	"slices"
	"strings"
)

// state is what is certain at one point of a line. It is never changed in place.
// The zero value is a point that is not reached.
type state struct {
	dirs     []string        // the shell is in one of these, as $PWD would spell it
	previous []string        // likewise for `cd -`; nil if unknown
	vars     map[string]word // one that is absent is unknown
	dead     bool            // no run gets here, but the commands are still listed
}

// outcome is the state after a command, by its exit status.
type outcome struct{ ok, failed state }

func either(s state) outcome { return outcome{s, s} }

func (o outcome) any() state { return o.ok.or(o.failed) }

func (o outcome) or(other outcome) outcome {
	return outcome{o.ok.or(other.ok), o.failed.or(other.failed)}
}

// or returns what holds in both states.
func (s state) or(other state) state {
	switch {
	case other.dirs == nil, other.dead && !s.dead && s.dirs != nil:
		return s
	case s.dirs == nil, s.dead && !other.dead:
		return other
	}
	both := state{dirs: union(s.dirs, other.dirs...), vars: map[string]word{}, dead: s.dead}
	if s.previous != nil && other.previous != nil {
		both.previous = union(s.previous, other.previous...)
	}
	for name, a := range s.vars {
		if b, ok := other.vars[name]; ok && a == b {
			both.vars[name] = a
		} else if a.isNumber() && b.isNumber() {
			both.vars[name] = someNumber
		}
	}
	return both
}

func (s state) equal(other state) bool {
	return s.dead == other.dead && slices.Equal(s.dirs, other.dirs) && slices.Equal(s.previous, other.previous) &&
		maps.Equal(s.vars, other.vars)
}

const maxVars = 100 // each step may copy them

func (s state) with(name string, value word) state {
	vars := make(map[string]word, len(s.vars)+1)
	maps.Copy(vars, s.vars)
	delete(vars, name)
	delete(vars, itemsOf(name))
	if value.listed {
		value.text = s.place() // the names are those of files only from here
	}
	if (!value.unknown || value.harmless || value.listed) && len(vars) < maxVars {
		vars[name] = value
	}
	s.vars = vars
	return s
}

func (s state) place() string { return strings.Join(s.dirs, "\x00") }

func (s state) without(name string) state { return s.with(name, word{unknown: true}) }

// withArguments sets $1 to $9.
func (s state) withArguments(args []word) state {
	for i, name := range "123456789" {
		if i < len(args) && !slices.ContainsFunc(args[:i+1], word.mayBeSeveral) {
			s = s.with(string(name), args[i])
		} else {
			s = s.without(string(name))
		}
	}
	return s
}

// child is the state that a new shell starts in.
func (s state) child() state {
	child := state{dirs: s.dirs, dead: s.dead}
	if home, ok := s.vars["HOME"]; ok {
		child = child.with("HOME", home)
	}
	return child
}

func (s state) unreached() state {
	s.dead = true
	return s
}
