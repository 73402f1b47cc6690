package clientconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

var (
	notInPrefix = lazy.Regexp(`[^A-Za-z0-9_-]+`)
	separators  = lazy.Regexp(`[_-]{2,}`)
)

// NameServers gives each server that is taken its prefix: its own name as far as a prefix allows, with a number if
// that is in use. One of the policy's servers keeps its name only for the same server, as after an undo.
func (f *File) NameServers(servers []*Server, inPolicy []policy.Server) {
	given := map[string]bool{}
	isFree := func(s *Server) bool {
		isAnothers := func(m move) bool { return m.Prefix == s.Prefix && !m.isOf(s.scope, s.Name) }
		clashes := func(other policy.Server) bool {
			return variableStem(other.Name) == variableStem(s.Prefix) && !isSame(other, s.Written())
		}
		return !given[variableStem(s.Prefix)] && !slices.ContainsFunc(f.moves, isAnothers) &&
			!slices.ContainsFunc(inPolicy, clashes)
	}
	name := func(s *Server) {
		s.Prefix = asPrefix(s.Name)
		for n := 2; !isFree(s); n++ {
			s.Prefix = fmt.Sprint(asPrefix(s.Name), "-", n)
		}
		given[variableStem(s.Prefix)] = true
	}
	for _, isValid := range []bool{true, false} { // a name that needs no change has the first claim
		for _, s := range servers {
			if s.IsTaken() && isValid == (asPrefix(s.Name) == s.Name) {
				name(s)
			}
		}
	}
}

func asPrefix(name string) string {
	name = separators().ReplaceAllString(notInPrefix().ReplaceAllString(name, "-"), "-")
	return cmp.Or(strings.Trim(name, "_-"), "server")
}

func isSame(a, b policy.Server) bool {
	return a.Name == b.Name && a.Client == b.Client && a.URL == b.URL && a.Cwd == b.Cwd && a.EnvFile == b.EnvFile &&
		slices.Equal(a.Command, b.Command) && maps.Equal(a.Env, b.Env) && maps.Equal(a.Headers, b.Headers)
}
