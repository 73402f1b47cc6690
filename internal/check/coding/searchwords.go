package coding

import (
	"slices"
	"strings"
)

// This file parts the arguments of a searching program into options and paths.

// The options of the searching programs that take a value.
const (
	commonValues = "-e --regexp -f --file -m --max-count -A --after-context -B --before-context -C --context "
	grepValues   = commonValues +
		"-d --directories -D --devices --include --exclude --exclude-dir --exclude-from --label " +
		"--binary-files --group-separator"
	gitGrepValues = commonValues + "--max-depth --threads"
	ripgrepValues = commonValues + `-g --glob --iglob -G --glob-not -t --type -T --type-not --type-add --type-clear
		-E --encoding -j --threads -d --max-depth -M --max-columns -r --replace --in --pre --pre-glob --engine
		--ignore-file --max-bytes --max-filesize --dfa-size-limit --regex-size-limit --color --colors --sort --sortr
		--context-separator --field-context-separator --field-match-separator --path-separator
		--hostname-bin --hyperlink-format`
)

// option is one that a command was given. A bundle such as -rn is several.
type option struct{ name, value string }

// searchWords is the arguments of a searching program.
type searchWords struct {
	options []option
	leading int      // how many of them stand before the first operand
	paths   []string // its operands, without the pattern

	patterns []string
}

func (w searchWords) has(names string) bool {
	return slices.ContainsFunc(w.options, func(o option) bool { return among(o.name, names) })
}

// hasPrefix reports whether an option starts in one of some ways.
func (w searchWords) hasPrefix(starts ...string) bool {
	return slices.ContainsFunc(w.options, func(o option) bool {
		return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(o.name, start) })
	})
}

// values returns what some options were given.
func (w searchWords) values(names string) (values []string) {
	for _, o := range w.options {
		if among(o.name, names) {
			values = append(values, o.value)
		}
	}
	return values
}

// readSearchWords is readWords for a program whose first operand is its pattern, unless an option gives that.
func readSearchWords(args []string, takeValues string) searchWords {
	w := readWords(args, takeValues)
	w.patterns = w.values("-e --regexp")
	if len(w.paths) > 0 && !w.has("-e --regexp -f --file") {
		w.patterns, w.paths = w.paths[:1], w.paths[1:]
	}
	return w
}

// readWords parts arguments into options and operands.
func readWords(args []string, takeValues string) (w searchWords) {
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			w.paths = append(w.paths, args[i+1:]...)
			break
		}
		if !isOption(args[i]) {
			w.paths = append(w.paths, args[i])
			continue
		}
		options, needsValue := optionsIn(args[i], takeValues)
		if needsValue && i+1 < len(args) {
			i++
			options[len(options)-1].value = args[i]
		}
		w.options = append(w.options, options...)
		if w.paths == nil {
			w.leading = len(w.options)
		}
	}
	return w
}

// optionsIn returns the options in one word, and whether the last takes the next word for its value.
func optionsIn(word, takeValues string) (options []option, needsValue bool) {
	if strings.HasPrefix(word, "--") {
		name, value, hasValue := strings.Cut(word, "=")
		return []option{{name, value}}, !hasValue && among(name, takeValues)
	}
	for i := 1; i < len(word); i++ {
		name := "-" + word[i:i+1]
		if among(name, takeValues) {
			return append(options, option{name, word[i+1:]}), i+1 == len(word)
		}
		options = append(options, option{name: name})
	}
	return options, false
}
