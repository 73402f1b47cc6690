package shell

import (
	"slices"
	"strings"
)

// wrapper describes a program that runs the command in its arguments.
type wrapper struct {
	options  string // as parseOptions takes them; any other makes the line dynamic
	operands int    // between the options and the command
	chdir    string // the options that name a folder to run in
	files    string // the options that name a file
}

var (
	tracer  = wrapper{options: "-c -f -t -T -y -e= -s= -o=", files: "-o"}
	timeout = wrapper{
		options: "-v -k= -s= --foreground --preserve-status --verbose --kill-after= --signal=", operands: 1,
	}
)

// wrappers holds each by its program's name.
var wrappers = map[string]wrapper{
	"busybox": {}, "chronic": {}, "noglob": {}, "nohup": {}, "toybox": {}, "unbuffer": {},

	"caffeinate": {options: "-d -i -m -s -u -t="},
	"doas":       {options: "-n -u="},
	"env": {
		options: "-i -0 -v -u= -C= -S= --ignore-environment --null --unset= --chdir= --split-string=",
		chdir:   "-C --chdir",
	},
	"exec":   {options: "-c -l"},
	"flock":  {options: "-s -x -n -o -w= -E= --shared --exclusive --nonblock --timeout=", operands: 1},
	"ionice": {options: "-t -c= -n= --class= --classdata="},
	"nice":   {options: "-n= --adjustment= -0 -1 -2 -3 -4 -5 -6 -7 -8 -9"},
	"setsid": {options: "-c -f -w --ctty --fork --wait"},
	"stdbuf": {options: "-i= -o= -e= --input= --output= --error="},
	"strace": tracer,
	"ltrace": tracer,
	"sudo": {chdir: "-D --chdir", options: `-A -b -E -H -k -n -P -S -u= -g= -p= -D=
		--user= --group= --chdir= --preserve-env? --non-interactive`},
	"taskset": {options: "-a -c --cpu-list", operands: 1},
	"time": {
		options: "-a -l -p -q -v -f= -o= --append --portability --verbose --format= --output=", files: "-o --output",
	},
	"timeout":  timeout,
	"gtimeout": timeout,
	"watch":    {options: "-b -c -e -g -t -x -d? -n= --color --errexit --no-title --exec --differences? --interval="},
	"xargs": {files: "-a --arg-file", options: `-0 -p -r -t -x -i? -a= -d= -E= -I= -L= -n= -P= -s=
		--null --no-run-if-empty --verbose --replace? --arg-file= --delimiter= --max-args= --max-procs=`},
}

// opaque holds the programs that run commands in ways that are not followed.
const opaque = "su runuser pkexec sg chroot nsenter unshare setpriv chrt prlimit systemd-run script parallel at " +
	"batch fish csh tcsh pwsh powershell"

// launched returns the command that a package manager's runner is given, if any. Runners have
// too many options to list, so one that is not known here is taken to have no value.
func launched(c invocation) []word {
	const spec = "-p= -w= -c= --call= --package= --workspace= --with= --from= --python= --project= --group= " +
		"--extra= --env-file="
	args := c.args
	switch program := c.program(); {
	case among(program, "npx bunx pnpx uvx"):
	case len(args) > 1 && among(program+":"+args[0].text,
		"npm:exec pnpm:exec pnpm:dlx yarn:exec yarn:dlx bun:x uv:run poetry:run pipenv:run pdm:run pipx:run "+
			"bundle:exec python:-m python3:-m"):
		args = args[1:]
	default:
		return nil
	}
	given, rest, _ := parseOptions(args, spec)
	// With -m, this is a module, and not that program.
	if strings.HasPrefix(c.program(), "python") && len(rest) > 0 && among(rest[0].text, opaque) {
		return nil
	}
	if lines := given.values("-c --call"); len(lines) > 0 && among(c.program(), "npx npm") {
		return []word{{text: "sh"}, {text: "-c"}, joined(lines)}
	}
	return rest
}

func (r *reader) unwrap(w wrapper, c invocation) {
	program, s := c.program(), c.state
	given, rest := r.options(c.args, w.options)
	operands := rest[:min(w.operands, len(rest))]
	rest = rest[len(operands):]
	r.dynamicIf(slices.ContainsFunc(operands, word.mayBeSeveral))
	files := given.values(w.files + " " + w.chdir)
	if program == "flock" {
		files = operands
	}
	r.record(c.name, c.args, r.paths(files, s))
	if dirs := given.values(w.chdir); len(dirs) > 0 {
		s.dirs = r.moved(dirs[len(dirs)-1], s)
	}
	if among(program, "sudo doas") || among(program, "env exec") && given.has("-i -u -c --ignore-environment --unset") {
		s = s.without("HOME")
	}
	switch {
	case program == "env" || program == "sudo":
		rest, s = r.environment(slices.Concat(splitString(given.values("-S --split-string")), rest), s)
	case program == "xargs":
		rest, c.stdin = r.withInput(rest, given, c.stdin), word{unknown: true}
	case program == "watch" && !given.has("-x --exec"):
		rest = []word{{text: "sh"}, {text: "-c"}, joined(rest)}
	case program == "flock" && len(rest) > 0 && among(rest[0].text, "-c --command"):
		rest = append([]word{{text: "sh"}, {text: "-c"}}, rest[1:]...)
	}
	if len(rest) > 0 && strings.HasPrefix(rest[0].text, "-") { // an option in a place that is not followed
		rest = append([]word{{unknown: true}}, rest...)
	}
	r.run(rest, c.stdin, s)
}

// environment applies the NAME=value arguments that come before a command, and returns the rest.
func (r *reader) environment(args []word, s state) ([]word, state) {
	for len(args) > 0 && strings.Contains(args[0].text, "=") && !strings.HasPrefix(args[0].text, "-") {
		value := args[0]
		r.dynamicIf(value.globbed)
		name, text, _ := strings.Cut(value.text, "=")
		value.text = text
		args, s = args[1:], r.assign(name, value, s)
	}
	return args, s
}

// splitString reads the value of env -S, whose quoting is not the shell's.
func splitString(values []word) (words []word) {
	for _, value := range values {
		for text := range strings.FieldsSeq(value.text) {
			words = append(words, word{text: text, unknown: !value.isExact() || strings.ContainsAny(text, `\'"$#`)})
		}
	}
	if len(values) > 1 || slices.ContainsFunc(words, word.mayBeSeveral) {
		words = append([]word{{unknown: true}}, words...)
	}
	return words
}

// withInput returns the command that xargs would run.
func (r *reader) withInput(command []word, given options, stdin word) []word {
	if len(command) == 0 {
		command = []word{{text: "echo"}}
	}
	listed := stdin.listed && !given.has("-a -d --arg-file --delimiter")
	marks := given.values("-I -i --replace")
	for _, mark := range marks {
		if mark.text == "" {
			mark.text = "{}"
		}
		// Another mark could pass for a known word, and a later -L or -n makes xargs add arguments after all.
		r.dynamicIf(!among(mark.text, "{} % @") || given.has("-L -n --max-args"))
		command = withPlaceholder(command, mark.text, listed)
	}
	if len(marks) == 0 {
		command = append(command, word{text: unknownName, unknown: true, listed: listed})
	}
	return command
}

func withPlaceholder(command []word, mark string, listed bool) []word {
	command = slices.Clone(command)
	for i, w := range command {
		if strings.Contains(w.text, mark) {
			command[i].unknown, command[i].listed = true, listed && w.text == mark
		}
	}
	return command
}

// mayTakeValue reports whether a word of find's may take the next as its value.
func mayTakeValue(arg string) bool {
	return strings.HasPrefix(arg, "-") &&
		!among(arg, "-prune -empty -depth -print -executable -readable -writable -xdev")
}

func (r *reader) find(c invocation) {
	r.finds = append(r.finds, c)
	var own []word
	var commands [][]word
	for args := c.args; len(args) > 0; args = args[1:] {
		r.dynamicIf(args[0].globbed && r.hasRun) // the line may have made a file named -exec
		if !among(args[0].text, "-exec -execdir -ok -okdir") {
			own = append(own, args[0])
			continue
		}
		// It runs in folders that are not known, or is perhaps only the value of a test such as -name.
		r.dynamicIf(strings.HasSuffix(args[0].text, "dir") || len(own) > 0 && mayTakeValue(own[len(own)-1].text) ||
			len(own) > 1 && own[len(own)-2].text == "-fprintf")
		end := 1
		for end < len(args) && args[end].text != ";" && (args[end].text != "+" || args[end-1].text != "{}") {
			end++
		}
		commands, args = append(commands, args[1:end]), args[min(end, len(args)-1):]
	}
	r.record(c.name, c.args, r.paths(fileArguments(invocation{name: c.name, args: own, state: c.state}), c.state))
	listed := !slices.Contains(texts(own), "-files0-from")
	for _, command := range commands {
		r.run(withPlaceholder(command, "{}", listed), word{unknown: true}, c.state)
	}
}
