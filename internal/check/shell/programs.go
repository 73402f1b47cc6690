package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// fileArguments returns the arguments that may name files. Of a few common
// programs it is known which do not, so that `echo .env` reads no secret.
func fileArguments(c invocation) []word {
	switch c.name {
	case "echo", "printf", "tr", "basename", "dirname", "which", "type":
		return nil
	case "grep", "egrep", "fgrep":
		return afterPattern(c.args, `-E -F -G -H -I -L -P -R -a -c -h -i -l -n -o -q -r -s -v -w -x -z -A= -B= -C= -m= -e=
			--color? --include= --exclude= --exclude-dir=`, "--include")
	case "rg":
		return afterPattern(c.args, `-F -H -I -L -N -P -S -U -c -i -l -n -o -q -s -u -v -w -x -A= -B= -C= -m= -t= -T= -g= -e=
			--hidden --no-heading --no-ignore --color= --type= --glob=`, "-g --glob")
	case "sed":
		return afterPattern(c.args, "-E -n -r -s -u -z -i? -e=", "")
	case "awk", "gawk":
		return afterPattern(c.args, "-F= -v=", "-v")
	case "jq":
		return afterPattern(c.args, "-C -M -S -c -j -n -r -s", "")
	case "cut", "sort":
		return slices.DeleteFunc(slices.Clone(c.args), func(w word) bool { return among(w.text, "-d/ -t/") })
	case "find":
		return withoutText(c, "-name -iname -path -ipath -regex")
	case "git":
		return withoutText(c, "-m -am --message --grep -S -G")
	case "gh":
		return withoutText(c, "--title --body --jq api")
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
	for rest := args; len(rest) > 0; rest = rest[1:] { // options may follow operands
		more, after, known := parseOptions(rest, spec)
		if !known || slices.ContainsFunc(rest[:len(rest)-len(after)], func(w word) bool { return w.text == "--" }) {
			return args
		}
		if given, rest = append(given, more...), after; len(rest) == 0 {
			break
		}
		operands = append(operands, rest[0])
	}
	if len(operands) > 0 && !given.has("-e") && !operands[0].mayBeSeveral() {
		operands = operands[1:]
	}
	// A glob that starts with ! leaves files out.
	return append(operands, slices.DeleteFunc(given.values(fileOptions), func(w word) bool { return strings.HasPrefix(w.text, "!") })...)
}

// withoutText drops the values of some options, unless a file has that name.
func withoutText(c invocation, textOptions string) (args []word) {
	for i, arg := range c.args {
		if i == 0 || !among(c.args[i-1].text, textOptions) || c.state.has(arg.text) {
			args = append(args, arg)
		}
	}
	return args
}

// intoFolder names the files that `cp a b folder` would make, in place of the folder.
func intoFolder(c invocation) []word {
	given, operands, known := parseOptions(c.args, "-R -a -f -i -n -p -r -s -u -v -t= --target-directory=")
	known = known && !slices.ContainsFunc(operands, func(w word) bool { return w.unknown || strings.HasPrefix(w.text, "-") })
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
