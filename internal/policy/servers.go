package policy

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// Separator stands between a server's name and its tool's.
const Separator = "__"

var (
	serverKeys = yamldoc.Keys{
		"url", "headers", "auth", "command", "env", "cwd", "env_file", "client", "grants", "shared", "timeout",
		"preset", // compose takes it out
	}
	serverName = lazy.Regexp(`^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$`)
)

// Server is an MCP server, a hook rule's decider, or a model's API. It has a URL or a Command.
type Server struct {
	Name    string // empty for one that a command line names, whose tools keep their names
	URL     string
	Headers map[string]string
	Key     string // of a model's API
	Auth    *Auth  // nil if the gate gets no tokens for it
	// CallerHeaders holds the headers that are made from the caller, once the server is expanded.
	CallerHeaders map[string]settings.Template

	Command []string
	Dir     string
	Env     map[string]string
	// Inherited has the variables that the command keeps beside the basic ones and Env, as NAME=value.
	Inherited []string
	// Cwd is where it starts, if not in Dir, and EnvFile has more variables. Prepared applies both.
	Cwd, EnvFile string
	Stderr       io.Writer // takes the command's standard error in place of the gate's log

	// Client is the settings file of the MCP client that the server was taken from, if any.
	Client string

	Grants   Grants
	IsShared bool          // all sessions use one process, or one session of a URL
	Timeout  time.Duration // for a call's answer or progress; 0 means DefaultCallTimeout
}

// DefaultCallTimeout leaves time for builds and long searches.
const DefaultCallTimeout = 10 * time.Minute

// IsSame reports whether a connection to one server can stand for one to the other.
func (s Server) IsSame(other Server) bool {
	s.Grants, s.Timeout = other.Grants, other.Timeout
	if s.URL != "" {
		s.Dir = other.Dir
	}
	return reflect.DeepEqual(s, other)
}

func (l *loader) readServers(n *yamldoc.Node) {
	for _, f := range n.Pairs() {
		if !serverName().MatchString(f.Name) {
			f.Key.Fail("this starts each tool's name, so use letters and digits, with single - or _ between them")
		}
		fields := f.Value.Fields(serverKeys)
		s := l.readServer(f.Name, f.Key, fields)
		l.readLaunch(&s, fields)
		s.Auth = readAuth(s, fields["auth"])
		s.Grants, s.Timeout = readGrants(fields["grants"]), fields["timeout"].Duration(0)
		s.IsShared = fields["shared"].Bool(false)
		if s.IsShared && s.DependsOnCaller() {
			fields["shared"].Fail("this server gets each caller's own credentials or headers, " +
				"so it cannot be shared; take `shared` out")
		}
		l.servers = append(l.servers, s)
	}
}

func (l *loader) readServer(name string, at *yamldoc.Node, fields map[string]*yamldoc.Node) Server {
	s := Server{
		Name: name, URL: fields["url"].Text(), Headers: readTextMap(fields["headers"]),
		Env: readTextMap(fields["env"]), Dir: l.Dir,
	}
	for _, word := range fields["command"].List() {
		s.Command = append(s.Command, word.Text())
	}
	switch hasURL := fields["url"] != nil; {
	case hasURL == (fields["command"] != nil) || !hasURL && s.Command == nil && fields["command"].IsList():
		at.Fail("a server needs one of `url`, and `command` as a list of words")
	case hasURL && fields["env"] != nil:
		fields["env"].Fail("`env` goes with `command`; for a URL, use `headers`")
	case !hasURL && fields["headers"] != nil:
		fields["headers"].Fail("`headers` go with `url`; for a command, use `env`")
	case s.URL != "" && checkURL(s.URL) != nil:
		fields["url"].Fail("%v", checkURL(s.URL))
	}
	return s
}

func checkURL(address string) error {
	if settings.CheckURL(address) != nil || strings.Contains(address, settings.KeyMark) {
		return errors.New("expected an http:// or https:// URL")
	}
	return nil
}

// ServerOf returns the name of the policy's server that a tool belongs to, or "".
func (p *Policy) ServerOf(tool string) string {
	name, _, found := strings.Cut(tool, Separator)
	if found && slices.ContainsFunc(p.servers, func(s Server) bool { return s.Name == name }) {
		return name
	}
	return ""
}

// server returns the server of a name as it is written, or the zero Server.
func (p *Policy) server(name string) Server {
	for _, s := range p.servers {
		if s.Name == name {
			return s
		}
	}
	return Server{}
}

// TimeoutOf returns the `timeout` of a tool's server, or 0 if there is none.
func (p *Policy) TimeoutOf(tool string) time.Duration { return p.server(p.ServerOf(tool)).Timeout }

// AddressOf returns the URL or the command of one of the policy's servers, or "" if it has none of that name.
func (p *Policy) AddressOf(server string) string {
	s := p.server(server)
	return s.URL + strings.Join(s.Command, " ")
}

// ServerNames returns those of the policy's servers, and each that stands before a listed tool's name.
func (p *Policy) ServerNames() (names []string) {
	for _, s := range p.servers {
		names = append(names, s.Name)
	}
	for _, pattern := range p.Patterns() {
		if name, _, found := strings.Cut(pattern, Separator); found && serverName().MatchString(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// WrittenServers returns the policy's servers, with no variable expanded.
func (p *Policy) WrittenServers() []Server { return slices.Clone(p.servers) }

// Servers returns the policy's servers, with variables expanded.
func (p *Policy) Servers() (all []Server, err error) {
	for _, s := range p.servers {
		if s, err = s.Expanded(); err != nil {
			return nil, fmt.Errorf("servers.%s: %w", s.Name, err)
		}
		all = append(all, s)
	}
	return all, nil
}

// Expanded replaces each ${VAR} in a server's settings.
func (s Server) Expanded() (Server, error) {
	var variables settings.Expander
	s.URL, s.Key = variables.Text(s.URL), variables.Text(s.Key)
	s.expandHeaders(&variables)
	s.Env = variables.Map(s.Env)
	s.Cwd, s.EnvFile = variables.Text(s.Cwd), variables.Text(s.EnvFile)
	s.Auth = s.Auth.expanded(&variables)
	s.Command = slices.Clone(s.Command)
	if s.Name != "" { // a shell has already expanded a command line's
		for i, word := range s.Command {
			s.Command[i] = variables.Text(word)
		}
	}
	if variables.Err != nil || s.URL == "" {
		return s, variables.Err
	}
	return s, checkURL(s.URL)
}

// ServerGrants returns the grants of a tool's server, or nil if it has none.
func (p *Policy) ServerGrants(tool string) Grants { return p.server(p.ServerOf(tool)).Grants }
