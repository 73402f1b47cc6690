package shell

import (
	"slices"
	"strings"
)

// noteSedFiles notes the files that sed's scripts read with r and write with w.
func (r *reader) noteSedFiles(c invocation) {
	for _, script := range sedScripts(texts(c.args)) {
		for script != "" {
			letter, rest := script[0], script[1:]
			switch {
			case letter == '/':
				rest = afterDelimiter(rest, '/', true)
			case letter == '\\' && rest != "":
				rest = afterDelimiter(rest[1:], rest[0], true)
			case (letter == 's' || letter == 'y') && rest != "":
				replacement := afterDelimiter(rest[1:], rest[0], letter == 's')
				rest = strings.TrimLeft(afterDelimiter(replacement, rest[0], false), "0123456789gpiImMe")
			case strings.IndexByte(":btT", letter) >= 0: // a label
				rest = rest[strings.IndexAny(rest+";", ";\n"):]
			case strings.IndexByte("aice#", letter) >= 0: // text, which a backslash continues
				rest = afterDelimiter(rest, '\n', false)
			case strings.IndexByte("rRwW", letter) >= 0:
				var name string
				name, rest, _ = strings.Cut(rest, "\n")
				r.noteSedFile(letter, strings.TrimLeft(name, " \t"), c.state)
			}
			script = rest
		}
	}
}

func (r *reader) noteSedFile(letter byte, name string, s state) {
	files := r.resolve(word{text: name}, s)
	if letter == 'r' || letter == 'R' {
		r.reads = union(r.reads, files...)
		return
	}
	r.writes, r.overwrites = union(r.writes, files...), union(r.overwrites, files...)
}

// sedScripts returns the values of -e, or else the first operand.
func sedScripts(args []string) (scripts []string) {
	for i, arg := range args {
		if script, ok := strings.CutPrefix(arg, "--expression="); ok {
			scripts = append(scripts, script)
		} else if i > 0 && (args[i-1] == "--expression" ||
			strings.HasPrefix(args[i-1], "-") && strings.TrimLeft(args[i-1], "-Enrsuz") == "e") {
			scripts = append(scripts, arg)
		}
	}
	first := slices.IndexFunc(args, func(arg string) bool { return arg != "" && arg[0] != '-' })
	hasScriptFile := slices.ContainsFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "--file") ||
			strings.HasPrefix(arg, "-") && strings.HasPrefix(strings.TrimLeft(arg[1:], "Enrsuz"), "f")
	})
	if scripts != nil || first < 0 || hasScriptFile {
		return scripts
	}
	return args[first : first+1]
}

// afterDelimiter returns what follows the first delimiter that is neither escaped nor in a pattern's brackets.
func afterDelimiter(text string, delimiter byte, isPattern bool) string {
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == delimiter:
			return text[i+1:]
		case text[i] == '\\':
			i++
		case text[i] == '[' && isPattern:
			length := strings.IndexByte(text[i:], ']')
			if length < 0 {
				return ""
			}
			i += length
		}
	}
	return ""
}
