package command

import "strings"

// windowsLine returns the effects of a line of cmd or PowerShell. It only finds the words of each command, which
// is enough to name what a plain line does.
func (m match) windowsLine(line string) (effects []Effect) {
	for _, words := range splitWindows(line) {
		inner := Call{
			Name: words[0].Text, Args: words[1:], Stdin: Word{Unknown: true}, Inner: m.Inner, depth: m.depth + 1,
		}
		if words[0].Unknown {
			effects = append(effects, Effect{Name: Unknown, Word: m.phrase(inner.Name)})
		}
		found, _ := Effects(inner)
		effects = append(effects, found...)
	}
	return effects
}

// splitWindows cuts a line into commands at separators and brackets, and those into words. A backslash is plain text.
func splitWindows(line string) (commands [][]Word) {
	var words []Word
	var text strings.Builder
	var quote rune
	for _, c := range line + "\n" {
		switch {
		case c == quote:
			quote = 0
		case quote != 0 && c != '\n':
			text.WriteRune(c)
		case c == '"' || c == '\'':
			quote = c
		case c == '^' || c == '`': // each shell's escape
		case !strings.ContainsRune(" \t\r\n;&|(){}", c):
			text.WriteRune(c)
		default:
			if text.Len() > 0 {
				word := text.String()
				isVariable := strings.ContainsAny(word, "$%") && !strings.HasSuffix(strings.ToLower(word), ":$false")
				words = append(words, Word{Text: word, Unknown: isVariable})
				text.Reset()
			}
			if c != ' ' && c != '\t' && words != nil {
				commands, words = append(commands, words), nil
			}
		}
	}
	return commands
}
