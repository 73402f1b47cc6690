package clientconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// value is one text of a server's entry.
type value struct {
	key, name string // the entry's key, and under `env` and `headers` the name there
	at        *hujson.Value
	variable  string // that holds it in the gate's entry, unless it is public
	isPublic  bool   // the policy may have it
}

var notInVariable = lazy.Regexp(`[^A-Z0-9]+`)

func asVariable(name string) string {
	return notInVariable().ReplaceAllString(strings.ToUpper(name), "_")
}

// variableStem starts the names of one server's variables, and of no other's.
func variableStem(prefix string) string {
	return settings.ClientPrefix + asVariable(prefix) + policy.Separator
}

// values returns the texts of the entry. Their variables depend only on the entry and the prefix, so that undoing
// finds them again.
func (s *Server) values() (all []value) {
	add := func(key, name, label string, at *hujson.Value, isPublic bool) {
		variable := variableStem(s.Prefix) + asVariable(label)
		for slices.ContainsFunc(all, func(v value) bool { return v.variable == variable }) {
			variable += "_"
		}
		all = append(all, value{key, name, at, variable, isPublic && !strings.Contains(scalar(at), "${")})
	}
	addMembers := func(key string) {
		for _, member := range jsonedit.Members(s.get(key)) {
			name := jsonedit.Text(&member.Name)
			add(key, name, name, jsonedit.Member(s.entry, key, name), false)
		}
	}
	if s.IsRemote() {
		add("url", "", "URL", s.get("url"), plainURL().MatchString(s.text("url")))
		addMembers("headers")
		if id := s.signInText(clientIDKeys); id != nil {
			add("client_id", "", "CLIENT_ID", id, true)
		}
		if secret := s.signInText(clientSecretKeys); secret != nil {
			add("client_secret", "", "CLIENT_SECRET", secret, false)
		}
		return all
	}
	command := s.text("command")
	add("command", "", "COMMAND", s.get("command"), !strings.ContainsAny(command, " =") || exists(command))
	args := texts(s.get("args"))
	for i, arg := range jsonedit.Items(s.get("args")) {
		add("args", "", fmt.Sprint("ARG", i+1), arg, s.isPublicArgument(args[:i], args[i]))
	}
	addMembers("env")
	for _, key := range []string{"cwd", "envFile"} {
		if s.text(key) != "" {
			add(key, "", key, s.get(key), true)
		}
	}
	return all
}

var (
	plainURL    = lazy.Regexp(`^https?://[\w.:\[\]-]+(/(mcp|sse|api|v\d))*/?$`)
	bareFlag    = lazy.Regexp(`^(-[A-Za-z]|--[a-z]+(-[a-z]+)*|--)$`)
	secretWord  = lazy.Regexp(`(?i)key|token|secret|pass|pwd|auth|credential|bearer`)
	packageName = lazy.Regexp(`^(@[\w.-]+/)?[\w.-]+((@|==)[\w.^~-]+)?$`)
	runners     = []string{"npx", "bunx", "pnpx", "uvx"}
	subcommands = []string{"run", "exec", "dlx", "serve", "stdio", "mcp"}
	// switches are the flags of runners that take no value.
	switches = strings.Fields(`-y --yes -q --quiet --silent --offline --prefer-offline --prefer-online --no-install
		--ignore-scripts --bun --isolated --no-cache --refresh`)
)

// isPublicArgument reports whether an argument is surely no secret: a flag's name, a path, or the package that a runner
// starts. A password can look like anything, so all else is kept out of the policy.
func (s *Server) isPublicArgument(before []string, arg string) bool {
	last := ""
	if len(before) > 0 {
		last = before[len(before)-1]
	}
	if strings.HasPrefix(last, "-") && secretWord().MatchString(last) || screen.MaskForLog(arg) != arg {
		return false
	}
	program := strings.TrimSuffix(filepath.Base(s.text("command")), ".cmd")
	onlySwitchesBefore := !slices.ContainsFunc(before, func(word string) bool {
		return !slices.Contains(switches, word)
	})
	isPackage := slices.Contains(runners, program) && onlySwitchesBefore && packageName().MatchString(arg)
	return isPackage || bareFlag().MatchString(arg) || slices.Contains(subcommands, arg) || s.isPath(arg)
}

// isPath reports whether an argument names a file, or one that is missing from a folder that exists.
func (s *Server) isPath(arg string) bool {
	path := from(s.folder(), arg)
	hasFolder := filepath.Base(arg) != arg && filepath.Dir(filepath.Dir(path)) != filepath.Dir(path)
	return exists(path) || hasFolder && !strings.ContainsAny(arg, "?=@") && exists(filepath.Dir(path))
}

// build returns the server as a policy has it, with each value as text gives it.
func (s *Server) build(text func(value) string) policy.Server {
	built := policy.Server{Name: s.Prefix, Client: s.file.Path, Headers: map[string]string{}, Env: map[string]string{}}
	var auth policy.Auth
	if s.Auth != nil {
		auth = *s.Auth
		built.Auth = &auth
	}
	if !s.IsRemote() {
		built.Cwd = strings.ReplaceAll(s.folder(), "${", "$${")
	}
	path := func(v value) string {
		if strings.HasPrefix(text(v), "${") {
			return text(v)
		}
		return from(s.folder(), text(v))
	}
	for _, v := range s.values() {
		switch v.key {
		case "url":
			built.URL = text(v)
		case "headers":
			built.Headers[v.name] = text(v)
		case "client_id":
			auth.ClientID = text(v)
		case "client_secret":
			auth.ClientSecret = text(v)
		case "command", "args":
			built.Command = append(built.Command, text(v))
		case "env":
			built.Env[v.name] = text(v)
		case "cwd":
			built.Cwd = path(v)
		case "envFile":
			built.EnvFile = path(v)
		}
	}
	return built
}

// Written returns the server as the policy is to have it, which holds no secret.
func (s *Server) Written() policy.Server {
	return s.build(func(v value) string {
		if v.isPublic {
			return scalar(v.at)
		}
		return "${" + v.variable + "}"
	})
}

// Resolved returns the server as the client would start it now. It holds the secrets.
func (s *Server) Resolved() policy.Server {
	return s.build(func(v value) string {
		text, _ := s.file.expand(s.scope, scalar(v.at))
		return text
	})
}

// Summary says what the server runs or reaches, with a gap for whatever could be a secret.
func (s *Server) Summary() string {
	shown := s.build(func(v value) string {
		if v.isPublic || onlyVariable().MatchString(scalar(v.at)) {
			return scalar(v.at)
		}
		return gap
	})
	if host := hostOfURL().FindStringSubmatch(s.text("url")); host != nil && shown.URL == gap {
		return host[1] + host[2] + "/" + gap
	}
	return shown.URL + strings.Join(shown.Command, " ")
}

var (
	hostOfURL    = lazy.Regexp(`^(https?://)([\w.:-]+)(?:[/?][^@]*)?$`)
	onlyVariable = lazy.Regexp(`^\$\{(\w+|(env|input):\w[\w-]*)\}$`)
)
