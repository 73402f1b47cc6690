package clientconfig

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// Server is one server's entry in a client's settings.
type Server struct {
	Name   string // the client's name for it
	Prefix string // its name in the policy
	// Skipped says why it needs no gate, and Problem why it cannot have one and what to do.
	// With either, its entry stays.
	Skipped, Problem string
	Ignored          []string     // the keys of its entry that the gate has no use for
	Tools            tooldef.Set  // once they are listed
	Auth             *policy.Auth // nil unless its user signs in to it

	file  *File
	scope scope
	entry *hujson.Value
}

// The keys that the gate takes over, and those that only label an entry.
var (
	usedKeys  = []string{"type", "command", "args", "env", "envFile", "cwd", "url", "headers", "disabled", "enabled"}
	labelKeys = []string{"description", "gallery", "version"}
)

// obstacles are the keys whose work the gate cannot take over. To drop one would break the server, or loosen it.
var obstacles = map[string]string{
	"headersHelper": "the gate cannot run its `headersHelper`; give it a token in `headers`",
	"sandboxEnabled": "the gate would start it outside the client's sandbox; " +
		"to choose the gate, remove `sandboxEnabled`",
	"disabledTools": "its `disabledTools` would be offered again; " +
		"remove that key, and afterwards take them out of the policy",
	"excludeTools": "its `excludeTools` would be offered again; " +
		"remove that key, and afterwards take them out of the policy",
	"includeTools": "tools beyond its `includeTools` would be offered; " +
		"remove that key, and afterwards take them out of the policy",
}

// ownCredential matches the variables that Claude Code withholds from a remote server, but would give to the gate.
var ownCredential = lazy.Regexp(`\$\{(ANTHROPIC_API_KEY|ANTHROPIC_AUTH_TOKEN|AWS_BEARER_TOKEN_BEDROCK|` +
	`HTTPS_PROXY|NPM_TOKEN)\b`)

func (f *File) readServer(in scope, name string, entry *hujson.Value) *Server {
	s := &Server{Name: name, file: f, scope: in, entry: entry}
	isOff := jsonedit.Kind(s.get("disabled")) == 't' || jsonedit.Kind(s.get("enabled")) == 'f'
	switch {
	case isOff || slices.Contains(in.disabled, name):
		s.Skipped = "it is turned off; if you turn it on, run this again"
	case runsTollbar(entry):
		s.Skipped = "it already has a gate of its own"
	default:
		s.Problem = cmp.Or(s.checkForm(), s.checkKeys())
	}
	return s
}

func (s *Server) get(key string) *hujson.Value { return jsonedit.Member(s.entry, key) }
func (s *Server) text(key string) string       { return jsonedit.Text(s.get(key)) }

// IsTaken reports whether the server is to go behind the gate.
func (s *Server) IsTaken() bool { return s.Skipped == "" && s.Problem == "" }

// IsRemote reports whether the server has a URL, and not a command.
func (s *Server) IsRemote() bool { return s.text("url") != "" }

// Label names the server for a person.
func (s *Server) Label() string {
	if s.scope.isLocal() {
		return s.Name + " (in " + s.scope.project + ")"
	}
	return s.Name
}

// checkForm says what is wrong with the entry, or returns "". It quotes no value, as any may be a secret.
func (s *Server) checkForm() string {
	transport := strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(s.text("type")))
	switch {
	case !slices.Contains([]string{"", "stdio", "local", "http", "streamablehttp", "sse"}, transport):
		return "the gate speaks only stdio, Streamable HTTP and SSE; give it the type stdio, http or sse, if it has one"
	case s.IsRemote() == (s.text("command") != ""):
		return "its entry needs one of `command` and `url`, as text; mend it"
	case strings.Contains(s.text("command"), " -"):
		return "its `command` holds arguments too; move them to `args`"
	}
	for key, kind := range map[string]hujson.Kind{"args": '[', "env": '{', "headers": '{'} {
		isNested := func(v *hujson.Value) bool { return jsonedit.Kind(v) == '{' || jsonedit.Kind(v) == '[' }
		found := jsonedit.Kind(s.get(key))
		if found != 'n' && found != kind || slices.ContainsFunc(jsonedit.Items(s.get(key)), isNested) {
			return "its `args` must be a list of texts, and its `env` and `headers` objects of texts; mend them"
		}
	}
	if match := ownCredential().FindSubmatch(jsonedit.Standard(s.entry)); match != nil && s.IsRemote() {
		return fmt.Sprintf("the gate would send it %s, which Claude Code withholds; give it a variable of its own",
			match[1])
	}
	return ""
}

// checkKeys returns the first obstacle in the entry, or "", and notes the keys that are ignored.
func (s *Server) checkKeys() string {
	for _, member := range jsonedit.Members(s.entry) {
		key := jsonedit.Text(&member.Name)
		isUnset := slices.Contains([]string{"null", "false", "[]"}, string(jsonedit.Standard(&member.Value)))
		switch {
		case isUnset, slices.Contains(usedKeys, key), slices.Contains(labelKeys, key):
		case obstacles[key] != "":
			return obstacles[key]
		case key == "oauth", key == "auth":
			if problem := s.readSignIn(key, &member.Value); problem != "" {
				return problem
			}
		default:
			s.Ignored = append(s.Ignored, key)
		}
	}
	return ""
}

// folder returns where the server's relative paths start, or "" to leave that to the client. Claude Desktop promises
// no folder, so there it is the one in which such a path exists.
func (s *Server) folder() string {
	if s.scope.project != "" || s.file.startsInProjects() {
		return s.scope.project
	}
	words := append(texts(s.get("args")), s.text("cwd"), s.text("envFile"))
	if command := s.text("command"); filepath.Base(command) != command {
		words = append(words, command)
	}
	here, _ := os.Getwd() // with none, nothing is in it
	for _, dir := range []string{filepath.Dir(s.file.Path), here} {
		isIn := func(word string) bool {
			return word != "" && !filepath.IsAbs(word) && exists(filepath.Join(dir, word))
		}
		if slices.ContainsFunc(words, isIn) {
			return dir
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// from returns a path in full. A relative one starts from a folder, or if that is "", from ours.
func from(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	path, _ = filepath.Abs(filepath.Join(folder, path)) // Open has found our folder
	return path
}
