package clientconfig

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/spelling"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// ServersYAML returns the servers as the entries of a policy's `servers`.
func ServersYAML(servers []*Server) string {
	var text strings.Builder
	for _, s := range servers {
		text.WriteString(serverYAML(s.Written()))
	}
	return text.String()
}

// AddRules gives each server that takes paths a rule that keeps it from the gate's own files. The policy's folder is
// often in a project that the filesystem server works in, and so are the settings.
func AddRules(file *yamledit.File, servers []*Server, policyDir string) error {
	for _, s := range servers {
		if !s.TakesPaths() {
			continue
		}
		rule := fmt.Sprintf(ownFilesRule, s.Prefix, celList(s.pathArguments()), celList(s.bases(policyDir)))
		if err := file.Add([]string{"rules"}, rule); err != nil {
			return err
		}
	}
	return nil
}

func serverYAML(s policy.Server) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s:\n", yamledit.Scalar(s.Name))
	write := func(indent, key, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%s%s: %s\n", indent, yamledit.Scalar(key), yamledit.Scalar(value))
		}
	}
	writeMap := func(key string, values map[string]string) {
		if len(values) > 0 {
			fmt.Fprintf(&text, "  %s:\n", key)
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			write("    ", name, values[name])
		}
	}
	write("  ", "client", strings.ReplaceAll(s.Client, "${", "$${"))
	write("  ", "url", s.URL)
	if s.Auth != nil {
		fmt.Fprintf(&text, "  auth: %s\n", authYAML(s.Auth))
	}
	if s.Command != nil {
		fmt.Fprintf(&text, "  command: %s\n", yamledit.FlowList(s.Command))
	}
	write("  ", "cwd", s.Cwd)
	write("  ", "env_file", s.EnvFile)
	writeMap("env", s.Env)
	writeMap("headers", s.Headers)
	return text.String()
}

// ownFilesRule takes a prefix, the arguments that are paths, and the folders from which a relative one may start.
const ownFilesRule = `# The agent may not read or change this policy, the state or the client's settings, or move their folders.
- name: %[1]s-not-tollbar
  tools: ["%[1]s__*"]
  require: |
    args.filter(k, k in %[2]s)
      .map(k, args[k]).flatten().filter(p, type(p) == string && p != "")
      .map(p, %[3]s.map(base, path(p, base))).flatten()
      .all(p, gate.files.all(f, !within(p, f) && !(within(f, p) && tool.matches("(?i)__.*(move|rename|delete)"))))
  message: Tollbar's own files and the client's settings are closed to you.
`

func celList(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, strconv.Quote(strings.ReplaceAll(text, "${", "$${")))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// The last words of arguments that name a file: anywhere, and in a tool whose own name has one of fileWords.
var (
	pathWords = []string{"path", "paths", "filepath", "filename", "filenames", "dir", "directory"}
	endWords  = []string{"source", "src", "destination", "dest", "target", "file", "files", "folder", "from", "to"}
	fileWords = []string{"file", "files", "dir", "directory", "folder", "path"}
)

// pathArguments returns the names of the arguments by which the server's tools can name a file on this machine.
func (s *Server) pathArguments() (names []string) {
	if s.IsRemote() {
		return nil
	}
	for name, d := range s.Tools {
		isAboutFiles := tooldef.HasAny(spelling.Words(strings.TrimPrefix(name, s.Prefix+policy.Separator)), fileWords)
		schema, _ := d.Parameters().(map[string]any)
		properties, _ := schema["properties"].(map[string]any)
		for argument := range properties {
			words := spelling.Words(argument)
			last := words[max(len(words)-1, 0):]
			if tooldef.HasAny(last, pathWords) || isAboutFiles && tooldef.HasAny(last, endWords) {
				names = append(names, argument)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// folders returns those that the server is given in its arguments or its environment.
func (s *Server) folders() (all []string) {
	resolved := s.Resolved()
	if s.IsRemote() {
		return nil
	}
	home, _ := os.UserHomeDir() // with none, the server has none either
	for _, word := range slices.Concat(resolved.Command[1:], slices.Sorted(maps.Values(resolved.Env))) {
		if _, value, isJoined := strings.Cut(word, "="); isJoined && strings.HasPrefix(word, "-") {
			word = value
		}
		if word == "~" || strings.HasPrefix(word, "~/") {
			word = home + word[1:]
		}
		info, err := os.Stat(from(resolved.Cwd, word))
		if word != "" && err == nil && info.IsDir() {
			all = append(all, from(resolved.Cwd, word))
		}
	}
	return all
}

// bases returns the folders from which the server may take a relative path. If that is up to the client, it is any
// folder above the policy or the settings.
func (s *Server) bases(policyDir string) []string {
	bases := s.folders()
	follows := func(arg string) bool { return arg == "." || strings.Contains(arg, "${workspace") }
	isUpToClient := len(bases) == 0 || slices.ContainsFunc(texts(s.get("args")), follows)
	if cwd := s.Resolved().Cwd; cwd != "" {
		bases = append(bases, cwd)
	}
	if s.folder() == "" && isUpToClient {
		for _, dir := range []string{policyDir, filepath.Dir(s.file.Path)} {
			for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
				bases = append(bases, dir)
			}
		}
	}
	slices.Sort(bases)
	return slices.Compact(bases)
}

// Reaches reports whether one of the server's folders holds a file.
func (s *Server) Reaches(file string) bool {
	return slices.ContainsFunc(s.folders(), func(folder string) bool {
		relative, err := filepath.Rel(folder, file)
		return err == nil && filepath.IsLocal(relative)
	})
}

// TakesPaths reports whether any of the server's tools has an argument that names a file.
func (s *Server) TakesPaths() bool { return len(s.pathArguments()) > 0 }
