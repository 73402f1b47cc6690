package policy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/textfile"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

const (
	// ClientFileMark follows the name of a client's settings in those of the files that Tollbar keeps beside them.
	ClientFileMark = ".tollbar-"
	// ClientPath is the variable with more folders in which to look for the programs of a client's servers.
	// A client that was started from a desktop has a shorter PATH than the user's shell.
	ClientPath = settings.ClientPrefix + "PATH"
)

// readLaunch reads the keys that say how one of `servers` starts. The files that they name hold its secrets, so they
// count among the gate's own.
func (l *loader) readLaunch(s *Server, fields map[string]*yamldoc.Node) {
	for _, key := range []string{"cwd", "env_file"} {
		if s.URL != "" && fields[key] != nil {
			fields[key].Fail("`%s` goes with `command`; a URL has no use for it", key)
		}
	}
	s.Cwd, s.EnvFile = fields["cwd"].Text(), fields["env_file"].Text()
	if !strings.Contains(s.EnvFile, "${") {
		s.EnvFile = l.path(fields["env_file"])
	} else if path, err := settings.Expand(s.EnvFile); err == nil && !l.Sealed { // or else this gate does not start it
		l.named = append(l.named, anchor(s.Dir, path))
	}
	s.Client = l.path(fields["client"])
	if s.Client == "" {
		return
	}
	dir, base := filepath.Split(s.Client)
	beside, _ := os.ReadDir(dir) // the client may be another machine's
	for _, file := range beside {
		path := filepath.Join(dir, file.Name())
		if strings.HasPrefix(file.Name(), base+ClientFileMark) && !slices.Contains(l.named, path) {
			l.named = append(l.named, path)
		}
	}
}

// Prepared returns an expanded server as its command starts: in its folder, with the variables of its file, and for a
// client's server with its program found as the client would find it. It is called at each start, so that a missing
// file costs only this server.
func (s Server) Prepared() (Server, error) {
	env := map[string]string{}
	if s.EnvFile != "" {
		text, err := textfile.Read(anchor(s.Dir, s.EnvFile))
		if err != nil {
			return s, fmt.Errorf("its env file: %w", err)
		}
		env = parseEnvFile(string(text))
	}
	maps.Copy(env, s.Env)
	s.Env = env

	if s.Cwd != "" {
		s.Dir = anchor(s.Dir, s.Cwd)
		if _, err := os.Stat(s.Dir); err != nil {
			return s, fmt.Errorf("it cannot start in its folder: %w", err)
		}
	} else if s.Client != "" {
		s.Dir = "" // where the client started the gate
	}
	if s.Client == "" || len(s.Command) == 0 {
		return s, nil
	}
	folders := slices.Concat(filepath.SplitList(os.Getenv("PATH")), filepath.SplitList(os.Getenv(ClientPath)))
	if path := cmp.Or(env["PATH"], strings.Join(folders, string(filepath.ListSeparator))); path != "" {
		env["PATH"] = path
	}
	s.Command = slices.Concat([]string{findProgram(s.Command[0], env["PATH"])}, s.Command[1:])
	return s, nil
}

// findProgram looks for a bare name in a PATH other than the gate's own. It returns the name if it finds none.
func findProgram(name, path string) string {
	if filepath.Base(name) != name {
		return name
	}
	for _, folder := range filepath.SplitList(path) {
		found, err := exec.LookPath(filepath.Join(folder, name))
		if err == nil && filepath.IsAbs(found) {
			return found
		}
	}
	return name
}

// envLine matches a name, and then a value in double quotes, single quotes, backquotes or none.
var envLine = lazy.Regexp(`(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:][ \t]*` +
	`(?:"((?:\\.|[^"\\])*)"|'([^']*)'|\x60([^\x60]*)\x60|([^#\n]*))`)

// parseEnvFile reads NAME=value lines. Go's dotenv libraries expand $NAME, which MCP clients do not, and so would
// change a password that has a $.
func parseEnvFile(text string) map[string]string {
	env := map[string]string{}
	unescape := strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\"`, `"`)
	for _, match := range envLine().FindAllStringSubmatch(text, -1) {
		env[match[1]] = unescape.Replace(match[2]) + match[3] + match[4] + strings.TrimSpace(match[5])
	}
	return env
}
