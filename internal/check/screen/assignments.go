package screen

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

const (
	// nameReach is how far from a value its pair's name, or the rest of its connection string, is looked for.
	nameReach = 200
	// longestQuoted is how far a closing quote is looked for. A longer value is read as if it had none.
	longestQuoted = 160
)

// assignment is a name that a value may follow.
type assignment struct {
	name      string
	start     int  // of the name
	separator byte // one of = : > , | a tab or a space
	value     int  // where the value starts, with its quote
	isTight   bool // no space stands around the separator
	isBlock   bool // the value is on the next line, in one of YAML's blocks
}

var blockScalar = lazy.Regexp(`^[|>][-+]?\r?\n +`)

var mayAssign = [256]uint8{'=': 1, ':': 1, '>': 1, ',': 1, '-': 1, '|': 1, '\t': 1}

// Only a name in quotes or in capitals is read before a comma or a tab.
var endsListedName = byteSet(`"'ABCDEFGHIJKLMNOPQRSTUVWXYZ`)

// typeBeforeValue fits the type in a declaration such as password: str = "…".
var typeBeforeValue = lazy.Regexp(`^&?[Ss]tr(?:ing)?\?? = `)

// nextSeparator returns where one may be, from an offset on, or the text's length.
// It tests eight bytes with one branch.
func nextSeparator(text string, i int) int {
	for ; i+8 <= len(text); i += 8 {
		b, t := text[i:i+8], &mayAssign
		if t[b[0]]|t[b[1]]|t[b[2]]|t[b[3]]|t[b[4]]|t[b[5]]|t[b[6]]|t[b[7]] != 0 {
			break
		}
	}
	for i < len(text) && mayAssign[text[i]] == 0 {
		i++
	}
	return i
}

// nextAssignment returns the first one, from an offset on, whose name speaks of a secret or is a pair's value member.
func nextAssignment(text string, from int) (assignment, bool) {
	for i := nextSeparator(text, max(from, 1)); i < len(text); i = nextSeparator(text, i+1) {
		if (text[i] == ',' || text[i] == '\t') && !endsListedName[text[i-1]] {
			continue
		}
		if text[i] != '-' && !mayEndName(text[:i]) {
			continue
		}
		a, ok := assignmentAt(text, i)
		if ok && (isMember(valueMembers, a.name) || kindOfName(a.name) >= vagueName) {
			return a, true
		}
	}
	return assignment{}, false
}

// mayEndName reports whether the name before a separator could be a secret's or a value member's, by its last letters.
func mayEndName(before string) bool {
	end := len(before)
	for floor := max(end-longestName, 2); end > floor && followsName[before[end-1]]; {
		end--
	}
	return end >= 2 && nameTails[before[end-2]&31][before[end-1]&31]
}

var followsName = byteSet(" \t\"'`\\]*_0123456789")

// nameTails has the last two letters of those names, by their low five bits.
var nameTails = func() (table [32][32]bool) {
	for _, name := range slices.Concat(nameEndings, stageEndings, valueMembers) {
		last := name[len(name)-1] & 31
		table[name[len(name)-2]&31][last] = true
		table['_'&31][last] = true // isMember drops underscores
	}
	return table
}()

func assignmentAt(text string, i int) (a assignment, ok bool) {
	a.separator = text[i]
	if a.separator == '-' {
		return optionAt(text, i)
	}
	a.name, a.start = nameBefore(text, i)
	rest := text[i+1 : min(i+longestName, len(text))]
	switch {
	case len(a.name) < len("key"), a.separator != '>' && strings.HasPrefix(rest, text[i:i+1]): // == and ::
		return a, false
	case a.separator == ':' && strings.HasPrefix(rest, "="), a.separator == '=' && strings.HasPrefix(rest, ">"):
		a.separator, rest = '=', rest[1:]
		a.value++
	case a.separator == ':' && strings.HasSuffix(text[:a.start], "${") && rest != "" &&
		strings.IndexByte("-?+", rest[0]) >= 0:
		a.value = i + 2
		return a, rest[0] == '-' // only ${NAME:-value} has a value
	case a.separator == ':' && endsWithAny(text[:a.start], "$/") && inName[text[i-1]] && !strings.HasPrefix(rest, " "):
		return a, false // $PWD:/app, or grep's /etc/passwd:1:
	}
	spaces := len(rest) - len(strings.TrimLeft(rest, " \t"))
	a.value += i + 1 + spaces
	if a.separator == ':' && (strings.HasPrefix(rest[spaces:], "|") || strings.HasPrefix(rest[spaces:], ">")) {
		header := blockScalar().FindString(rest[spaces:])
		a.value += len(header)
		a.isBlock = header != ""
	}
	if a.separator == ':' && strings.Contains(rest, " = ") && mayNameSecret(a.name) {
		a.value += len(typeBeforeValue().FindString(rest[spaces:]))
	}
	isJoined := text[i-1] != ' ' && text[i-1] != '\t'
	a.isTight = isJoined && spaces == 0
	// To a shell, "NAME= word" runs the word.
	startsCommand := a.separator == '=' && isJoined && spaces > 0 && !strings.HasPrefix(text[a.value:], `"`)
	return a, !startsCommand
}

// optionAt reads "--name value", at its second hyphen.
func optionAt(text string, i int) (assignment, bool) {
	if text[i-1] != '-' || i > 1 && text[i-2] != ' ' && text[i-2] != '\t' {
		return assignment{}, false
	}
	end := i
	for end < len(text) && end-i < longestName && inName[text[end]] {
		end++
	}
	return assignment{
		name: text[i-1 : end], start: i - 1, separator: ' ', value: end + 1,
	}, strings.HasPrefix(text[end:], " ")
}

// findAssignments finds the values that their names make secrets.
func (s *scanner) findAssignments() {
	for from := 0; s.err == nil; {
		a, ok := nextAssignment(s.text, from)
		if !ok {
			return
		}
		from = a.value
		s.spend(attemptCost)
		if f, ok := s.secretAfter(a, expression); ok {
			s.add(f)
			from = f.end
		}
	}
}

// secretAfter returns an assignment's value if that is a secret. Any syntax but literal is worked out from the text.
func (s *scanner) secretAfter(a assignment, syntax syntaxKind) (finding, bool) {
	text := s.text
	v := namedValue{name: a.name, syntax: syntax}
	if isMember(valueMembers, a.name) {
		v.name, v.syntax = s.pairName(a), literal
	}
	if !mayNameSecret(v.name) {
		return finding{}, false
	}
	before := text[max(a.start-nameReach, 0):a.start]
	line := lastLine(before)
	w := readValue(text, a, line+text[a.start:a.value])
	if !s.allows(attemptCost+len(line)/2+4*(w.end-w.start)) || w.start == w.end ||
		!fitsSeparator(a, before, line, w, text) {
		return finding{}, false
	}
	s.spend(valueCost + 2*len(line))
	if v.syntax != literal {
		v.syntax = syntaxOf(a, line, w, text)
	}
	if hasSuffixFold(v.name, "authorization") {
		w = w.afterScheme(text)
		if !s.allows(4 * (w.end - w.start)) {
			return finding{}, false
		}
	}
	if w.phraseEnd > 0 && isPassphrase(v.name, text[w.start:w.phraseEnd], v.syntax) {
		w.end = w.phraseEnd
	}
	if v.syntax == literal && w.quote == "" && kindOfName(v.name) == passwordName {
		w.end += restOfSetting(text[w.end:min(w.end+longestQuoted, len(text))])
	}
	v.value, v.after = text[w.start:w.end], text[w.end:]
	if a.isBlock && couldBeCommand(v.value) { // to a shell, that | is a pipe
		return finding{}, false
	}
	return finding{w.start, w.end, Secrets}, !w.isTemplate(text) && v.isSecret() && !s.isOperand(a, line, v.value)
}

// restOfSetting measures the further words of a password in a connection string, which ends only at a semicolon.
// No quote protects them, so they count only if none could be a command.
func restOfSetting(after string) int {
	rest, _, isEnded := strings.Cut(after, ";")
	if !isEnded || !strings.HasPrefix(rest, " ") || !passphrase().MatchString("x"+rest) {
		return 0
	}
	for word := range strings.FieldsSeq(rest) {
		if couldBeCommand(word) || programName().MatchString(word) {
			return 0
		}
	}
	return len(rest)
}

// fitsSeparator checks what a comma, a tab, a | or a > needs around it to part a name from a value.
func fitsSeparator(a assignment, before, line string, w written, text string) bool {
	closing := strings.TrimLeft(strings.TrimPrefix(text[w.end:min(w.end+longestName, len(text))], w.quote), " `")
	switch a.separator {
	case ',', '\t':
		isRow := strings.Trim(line, `"`) == "" && endsLine(closing)
		isTuple := endsWithAny(strings.TrimRight(line, `"'\ `), "([") && strings.IndexAny(closing, ")]") == 0
		return isRow || isTuple && w.quote != ""
	case '|':
		return strings.HasPrefix(strings.TrimSpace(line), "|") && strings.HasPrefix(closing, "|")
	case '>':
		attribute := strings.TrimRight(before, `"'\`)
		isNamed := endsWithAny(before, "<:") || hasSuffixFold(attribute, " name=") || hasSuffixFold(attribute, " key=")
		return isNamed && strings.Contains(text[w.end:min(w.end+longestQuoted, len(text))], "</")
	}
	return true
}

func endsLine(after string) bool { return after == "" || after[0] == '\n' || after[0] == '\r' }

func endsWithAny(text, bytes string) bool {
	return text != "" && strings.IndexByte(bytes, text[len(text)-1]) >= 0
}

const connectionKeys = `(?:(?:server|data source|user id|uid|initial catalog) ?|user|username|host|hostaddr|` +
	`port|dbname|` +
	`database|driver|dsn|provider|endpoint|accountname)=`

// A connection string's settings are parted by ; or a space. Those of a call in code are parted by commas.
var (
	connectionBefore = lazy.Regexp(`(?i)\b` + connectionKeys + `(?:[^,]|,\d)*[; ]$|\bjdbc:\S*$|:\d+,$`)
	connectionAfter  = lazy.Regexp(`(?i)^(?:[^;\s]*; ?|["']? )` + connectionKeys)
)

// syntaxOf returns how an assignment is written. line is the text before its name.
func syntaxOf(a assignment, line string, w written, text string) syntaxKind {
	after := text[w.end:min(w.end+nameReach, len(text))]
	switch {
	case a.separator == ',', a.separator == '\t', a.separator == '|':
		return listed
	case a.separator == '>', a.separator == '=' && isSetting(a, line, after):
		return literal
	case w.quote != "":
		return quotedString
	case a.separator == ':':
		return field
	}
	return expression
}

// isSetting reports whether name=value is in a connection string, a query, a command or a file of settings.
func isSetting(a assignment, line, after string) bool {
	isArgument := after != "" && strings.IndexByte("([,)", after[0]) >= 0
	isWholeLine := line == "" && endsLine(after)
	isOption := strings.HasPrefix(a.name, "-") || endsWithAny(line, "?&")
	isInList := isUpper(a.name[0]) && strings.HasPrefix(after, ";")
	if a.isTight && (isOption || isWholeLine || isInList || isUpperCase(a.name) && !isArgument) {
		return true
	}
	isCall := strings.HasPrefix(after, "(") && !strings.HasSuffix(line, ";")
	mayFollowSetting := strings.ContainsAny(line, "=:")
	return !isCall && (mayFollowSetting && connectionBefore().MatchString(line) || connectionAfter().MatchString(after))
}
