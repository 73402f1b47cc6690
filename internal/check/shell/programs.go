package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// searchOptions holds the options that grep, rg and git grep share.
const searchOptions = `-F -H -I -L -P -a -c -h -i -l -n -o -q -s -v -w -x -A= -B= -C= -m= -e= --count --fixed-strings
	--files-with-matches --ignore-case --invert-match --line-number --only-matching --word-regexp --max-count=`

// fileArguments returns the arguments that may name files. Of a few common
// programs it is known which do not, so that `echo .env` reads no secret.
func fileArguments(c invocation) []word {
	switch c.name {
	case "echo", "printf", "tr", "basename", "dirname", "which", "type":
		return nil
	case "grep", "egrep", "fgrep":
		return afterPattern(c.args, searchOptions+
			" -E -G -R -r -z --color? --recursive --extended-regexp --include= --exclude= --exclude-dir=", "--include")
	case "rg":
		return afterPattern(c.args,
			searchOptions+` -N -S -U -u -M= -t= -T= -g= --hidden --no-heading --no-ignore --smart-case
			--multiline --pcre2 --json --color= --sort= --type= --type-not= --max-depth= --max-columns= --glob=`,
			"-g --glob")
	case "sed":
		args := slices.DeleteFunc(slices.Clone(c.args), func(w word) bool { return w == word{} })
		if len(c.args) < 3 || c.args[0].text != "-i" || c.state.has(c.args[2].text) { // macOS takes -i '' for no backup
			args = c.args
		}
		return afterPattern(args, "-E -n -r -s -u -z -i? -e=", "")
	case "awk", "gawk":
		return afterPattern(c.args, "-F= -v=", "-v")
	case "jq":
		return afterPattern(c.args, "-C -M -R -S -c -e -j -n -r -s --raw-output", "")
	case "cut", "sort":
		return slices.DeleteFunc(slices.Clone(c.args), func(w word) bool { return among(w.text, "-d/ -t/") })
	case "cmd", "cmd.exe": // /c is an option
		return slices.DeleteFunc(slices.Clone(c.args), func(w word) bool {
			return strings.HasPrefix(w.text, "/") && len(strings.TrimLeft(w.text, "/")) == 1
		})
	case "find":
		return withoutText(c, "-name -iname -path -ipath -regex")
	case "git":
		if len(c.args) > 0 && c.args[0].text == "grep" {
			return afterPattern(c.args[1:], searchOptions+" -E --cached --untracked", "")
		}
		return withoutText(c, "-m -am -qm -sm --message --grep -S -G")
	case "gh":
		return withoutText(c, "--title --body --notes --comment --description --search --jq -t -b api")
	case "python", "python3":
		return withoutScript(c, "-c")
	case "node", "bun":
		return withoutScript(c, "-e -p --eval --print")
	case "perl", "ruby":
		return withoutScript(c, "-e -E -ne -pe")
	case "go":
		return withoutText(c, "-run -bench -skip")
	case "cp", "mv", "ln":
		return intoFolder(c)
	}
	return c.args
}

// afterPattern drops the pattern or script that is the first operand, or the value of -e.
func afterPattern(args []word, spec, fileOptions string) []word {
	var given options
	var operands []word
	args = slices.Clone(args)
	for i, w := range args { // whatever --include=*.go matches is that option again
		name, _, hasValue := strings.Cut(w.text, "=")
		args[i].globbed = w.globbed && (!hasValue || !among(name, "--include --exclude --exclude-dir --glob"))
	}
	for rest := args; len(rest) > 0; rest = rest[1:] { // options may follow operands
		more, after, known := parseOptions(rest, spec)
		if !known || slices.ContainsFunc(rest[:len(rest)-len(after)], func(w word) bool { return w.text == "--" }) {
			return args
		}
		given, rest = append(given, more...), after
		if len(rest) == 0 {
			break
		}
		operands = append(operands, rest[0])
	}
	if len(operands) > 0 && (!given.has("-e") || !among("-e=", spec)) && !operands[0].mayBeSeveral() {
		operands = operands[1:]
	}
	// A glob that starts with ! leaves files out.
	return append(operands, slices.DeleteFunc(given.values(fileOptions), func(w word) bool {
		return strings.HasPrefix(w.text, "!")
	})...)
}

// withoutText drops the values of some options, unless a file has that name.
func withoutText(c invocation, textOptions string) (args []word) {
	for i, arg := range c.args {
		option, _, isAttached := strings.Cut(arg.text, "=")
		isText := i > 0 && among(c.args[i-1].text, textOptions) ||
			isAttached && strings.HasPrefix(option, "--") && among(option, textOptions)
		if len(arg.text) > 2 && arg.text[0] == '-' && among(arg.text[:2], textOptions) { // as in -Stext
			isText = isText || !c.state.has(arg.text[2:])
		}
		if !isText || c.state.has(arg.text) {
			args = append(args, arg)
		}
	}
	return args
}

// withoutScript drops the script that an interpreter is given by its first option.
func withoutScript(c invocation, scriptOptions string) []word {
	if len(c.args) < 2 || !among(c.args[0].text, scriptOptions) {
		return c.args
	}
	return c.args[2:]
}

// intoFolder names the files that `cp a b folder` would make, in place of the folder.
func intoFolder(c invocation) []word {
	given, operands, known := parseOptions(c.args, "-R -a -f -i -n -p -r -s -u -v -t= --target-directory=")
	known = known && !slices.ContainsFunc(operands, func(w word) bool {
		return w.unknown || strings.HasPrefix(w.text, "-")
	})
	operands = append(operands, given.values("-t --target-directory")...)
	if len(operands) < 2 {
		return c.args
	}
	sources, folder := operands[:len(operands)-1], operands[len(operands)-1]
	args, folders := slices.Clone(sources), 0
	for _, dir := range c.state.dirs {
		if info, err := os.Stat(inFolder(dir, folder.text)); err == nil && info.IsDir() {
			folders++
		}
	}
	if !known {
		args = slices.Clone(c.args)
	} else if folders < len(c.state.dirs) {
		args = append(args, folder)
	}
	for _, source := range sources {
		if folders > 0 {
			args = append(args, word{text: folder.text + "/" + filepath.Base(source.text), unknown: source.unknown})
		}
	}
	return args
}
