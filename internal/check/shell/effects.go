package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/command"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// cause is an effect of a command, with its paths resolved.
type cause struct {
	command.Effect
	files []string
}

// addEffects asks the tables what the command listed at index does.
func (r *reader) addEffects(index int, c invocation) {
	if r.err != nil || index >= len(r.commands) {
		return
	}
	if c.program() == "sed" {
		r.noteSedFiles(c)
	}
	call := command.Call{Name: c.name, Stdin: c.stdin.asInput(), Exists: c.state.has, Inner: r.innerEffects}
	call.Args = make([]command.Word, len(c.args))
	for i, w := range c.args {
		call.Args[i] = command.Word{Text: w.text, Unknown: w.unknown, IsFile: w.listed}
	}
	effects, decided := command.Effects(call)
	r.commands[index].decided = decided
	for _, e := range effects {
		if r.movesGit && e.Name == command.DiscardsWork {
			e.Paths = []command.Path{{}}
		}
		if r.setsProxy && e.Name == command.ReachesHost {
			e.Hosts = append(slices.Clip(e.Hosts), command.UnknownHost)
		}
		r.commands[index].causes = append(r.commands[index].causes, cause{e, r.filesOf(e.Paths, c)})
	}
}

// asInput returns standard input as the tables take it.
func (w word) asInput() command.Word {
	return command.Word{Text: w.text, Unknown: w.unknown && !w.piped}
}

// filesOf resolves an effect's paths, from each folder that the shell may be in.
func (r *reader) filesOf(paths []command.Path, c invocation) (files []string) {
	seen := map[string]bool{}
	for _, p := range paths {
		var scratch reader // a path that cannot be resolved is unknown, and leaves the line as it is
		found := scratch.resolve(word{text: p.Text}, c.state)
		if p.IsListed {
			found = r.listedFiles(c)
		}
		if found == nil || scratch.dynamic || strings.Contains(p.Text, numberText) || hasTime(p.Text) {
			found = []string{unknownFile}
		}
		for _, file := range found {
			if p.IsTop {
				file = repositoryTop(file)
			}
			if !seen[file] {
				seen[file], files = true, append(files, file)
			}
		}
	}
	return files
}

// repositoryTop returns the nearest folder from dir upwards that is a repository, or else dir. Like Git, it passes
// over a .git folder with no HEAD.
func repositoryTop(dir string) string {
	for top := dir; filepath.IsAbs(top) && top != filepath.Dir(top); top = filepath.Dir(top) {
		info, err := os.Stat(filepath.Join(top, ".git"))
		if err == nil && info.IsDir() { // a linked work tree has a file
			_, err = os.Stat(filepath.Join(top, ".git", "HEAD"))
		}
		if err == nil {
			return top
		}
	}
	return dir
}

// innerEffects returns the effects of a line, or of words, that a command runs somewhere else, as ssh does.
// Its commands are not listed, since their paths are not this machine's. Its work counts towards this line's limits.
func (r *reader) innerEffects(line string, words []command.Word, stdin command.Word) ([]command.Effect, bool) {
	inner := &reader{visited: []string{""}, depth: r.depth, steps: r.steps, words: r.words, text: r.text}
	s, input := state{dirs: []string{""}}, word{text: stdin.Text, unknown: stdin.Unknown}
	if words == nil {
		inner.inherited = input
		inner.script(word{text: line}, s)
	}
	args := make([]word, len(words))
	for i, w := range words {
		args[i] = word{text: w.Text, unknown: w.Unknown}
	}
	inner.run(args, input, s)
	inner.deferred()
	r.steps, r.words, r.text = inner.steps, inner.words, inner.text
	var effects []command.Effect
	complete := !slices.ContainsFunc(inner.writes, func(file string) bool { return !isDevice(file) })
	for _, c := range inner.commands {
		_, isWrapper := wrappers[c.name]
		complete = complete && (isWrapper || c.decided)
		for _, found := range c.allCauses() {
			effects = append(effects, found.Effect)
		}
	}
	if inner.err != nil {
		effects = append(effects, command.Effect{Name: command.Unknown, Word: unknownName})
	}
	return effects, complete
}

// addTruncation notes that a statement that prints nothing empties the files that it is redirected to, as `: > f` does.
// First is how many commands were listed before it.
func (r *reader) addTruncation(stmt *syntax.Stmt, first int, written []string) {
	files := slices.DeleteFunc(slices.Clone(written), isDevice)
	truncates := slices.ContainsFunc(stmt.Redirs, func(redirect *syntax.Redirect) bool {
		return redirect.N == nil && among(redirect.Op.String(), "> >|")
	})
	if !truncates || len(files) == 0 {
		return
	}
	if len(r.commands) != first+1 {
		return
	}
	c := &r.commands[first]
	text := strings.TrimSpace(strings.Join(c.args, " "))
	if among(c.name, ": true") || among(c.name, "echo printf") && (text == "" || text == "-n") ||
		c.name == "cat" && text == "/dev/null" {
		c.causes = append(c.causes,
			cause{command.Effect{Name: command.Deletes, Word: ">", Paths: []command.Path{{}}}, files})
	}
}

// allCauses returns a command's causes. One of unknown name may do anything.
func (c entry) allCauses() []cause {
	if c.name == unknownName {
		return []cause{{Effect: command.Effect{Name: command.Unknown, Word: unknownName}}}
	}
	return c.causes
}

// reportEffects returns a command's fields `effects` and `causes`.
func (c entry) reportEffects() (effects, causes []any) {
	effects, causes = []any{}, []any{}
	for _, e := range c.allCauses() {
		if !slices.Contains(effects, any(e.Name)) {
			effects = append(effects, e.Name)
		}
		paths, hosts := strictjson.List(e.files), strictjson.List(e.Hosts)
		causes = append(causes, map[string]any{
			"effect": e.Name, "word": e.Word, "paths": paths, "part": e.Part, "hosts": hosts,
		})
	}
	return effects, causes
}
