package screen

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// syntaxKind is how a value is written after its name, which says how likely it is to be code or prose.
type syntaxKind int

const (
	expression   syntaxKind = iota // name = value, which may be code
	field                          // name: value
	quotedString                   // in quotes, or a JSON string
	listed                         // ("name", "value"), which may be a list of names
	literal                        // an environment variable, a connection string or a pair: always data
)

// namedValue is a value that its name may make a secret.
type namedValue struct {
	name, value string
	syntax      syntaxKind
	after       string // the text that follows the value
}

// mayNameSecret reports whether a name alone can make a value a secret. Under a vaguer one, such as "key", only
// randomValue finds one.
func mayNameSecret(name string) bool {
	kind := kindOfName(name)
	return kind > vagueName || kind == vagueName && (isUpperCase(name) || hasSuffixFold(name, "token"))
}

// isSecret reports whether the value is a secret, by its name, its form and how the two are written.
func (v namedValue) isSecret() bool {
	kind := kindOfName(v.name)
	shortest := 8
	if kind == passwordName {
		shortest = 3
	}
	if !mayNameSecret(v.name) || len(v.value) < shortest || isPlaceholder(v.name, v.value) || v.isPlainData() {
		return false
	}
	isVariable, isRandom := isUpperCase(v.name), looksRandom(v.value)
	switch {
	case kind == vagueName:
		return (isVariable || len(v.value) >= 20) && isRandom && !v.isCode()
	case v.syntax == literal:
		return isRandom || !v.namesAField()
	case v.isCode():
		return false
	case isRandom:
		return true
	case v.syntax == listed && !isVariable && !strings.Contains(v.name, "-"):
		return false
	case kind == passwordName:
		return v.isPassword(isVariable)
	}
	if isVariable {
		return v.syntax != listed && (isMixed(v.value) || !strings.Contains(v.value, "_"))
	}
	return isMixed(v.value) && hasByte(v.value, isLower) && !strings.ContainsFunc(v.value, isSeparator)
}

// namesAField reports whether a value such as account_id is a field's name, under a key's name that may mean an index.
func (v namedValue) namesAField() bool {
	isSnakeCase := strings.Contains(v.value, "_") && !hasByte(v.value, isUpper) && !isMixed(v.value)
	isCredential := hasSuffixFold(v.name, "secret_key") || hasSuffixFold(v.name, "api_key")
	return isSnakeCase && hasSuffixFold(v.name, "key") && !isCredential
}

// isPassword reports whether a value that is neither code nor random, under a password's name, is one.
func (v namedValue) isPassword(isVariable bool) bool {
	startsSentence := len(v.after) > 1 && v.after[0] == ' ' && classes[v.after[1]] == letter
	switch {
	case isMixed(strings.TrimRight(v.value, ".:?")):
		isCutShort := v.syntax == quotedString && v.after != "" && strings.IndexByte(operators+"$", v.after[0]) >= 0
		return len(v.value) >= 6 || isCutShort
	case startsSentence || v.syntax == listed:
		return false
	case isVariable:
		return len(v.value) >= 8 || len(v.value) >= 6 && v.syntax != expression
	case v.syntax == field:
		return len(v.value) >= 8 && endsLine(v.after)
	}
	// A shorter word with a capital is more likely a label.
	return v.syntax == quotedString && (len(v.value) >= 8 || len(v.value) >= 6 && isLower(v.value[0]))
}

// messageWords are in what a form says about a password.
var messageWords = strings.Fields(
	`a an and are at be blank can cannot characters does enter field for has here invalid is
	may must new no not of or pass password please required secret should that the this to too was with wrong your`)

// isPassphrase reports whether a text of several words is all one password.
func isPassphrase(name, text string, syntax syntaxKind) bool {
	if kindOfName(name) != passwordName || !strings.Contains(text, " ") || !passphrase().MatchString(text) {
		return false
	}
	if syntax == literal || hasSuffixFold(name, "phrase") {
		return true
	}
	words := strings.Fields(strings.ToLower(strings.TrimRight(text, ".!?")))
	if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(messageWords, word) }) {
		return false
	}
	hasPlainWord := slices.ContainsFunc(strings.Fields(text)[1:], couldBeCommand)
	return !hasPlainWord && hasByte(text, isLower) || len(words) >= 4 && !hasByte(text, isUpper) && !isMixed(words[0])
}

// isMixed reports whether a value has anything but letters and what joins words.
func isMixed(value string) bool {
	return hasByte(value, func(b byte) bool {
		return b < 0x80 && classes[b] != letter && strings.IndexByte("_-./", b) < 0
	})
}

var identifier = lazy.Regexp(`^[*&!@]*[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*[?!:]?(?:$|[(\[<,])`)

// isCode reports whether a value without quotes is a variable, a constant, a type or a call.
func (v namedValue) isCode() bool {
	if v.syntax != expression && v.syntax != field {
		return false
	}
	if kindOfName(v.name) == passwordName && v.isWordPassword() {
		return false
	}
	name := identifier().FindString(v.value)
	if name == "" || looksRandom(name) && !strings.HasPrefix(v.after, "(") {
		return false
	}
	goesOn := len(name) < len(v.value) || v.after != "" && strings.IndexByte("([<,)\"'", v.after[0]) >= 0
	hasWords := strings.Contains(name, "_") || hasByte(name, isUpper) && hasByte(name, isLower)
	isOperand := goesOn && !strings.HasSuffix(name, "!") && !v.endsString()
	return isOperand || strings.ContainsAny(name, ".:>") || hasWords && !isMixed(name)
}

// isWordPassword reports whether a value that is spelt as an identifier is more likely a password: a word and a number
// in a list of fields, or any word that ends a line of YAML.
func (v namedValue) isWordPassword() bool {
	word := strings.TrimRight(v.value, "0123456789")
	if !identifier().MatchString(word) || isMixed(word) || strings.Contains(word, ".") ||
		typeOrVariable().MatchString(v.value) {
		return false
	}
	isNumbered := word != v.value && len(v.value) >= 7 && !strings.Contains(word, "_")
	return isNumbered && strings.IndexAny(v.after, ",)") == 0 || v.syntax == field && endsLine(v.after)
}

var typeOrVariable = lazy.Regexp(`(?i)(?:pass(?:word|wd|phrase)|pwd)(?:\d?$|[a-z_])|(?:str|string|type|field|hash|` +
	`input|value)$`)

// endsString reports whether the value is followed by a quote that closes a message, and not one that it prefixes.
func (v namedValue) endsString() bool {
	return len(v.value) > 2 && v.after != "" && (v.after[0] == '"' || v.after[0] == '\'')
}

// noValues are what stands for a value in schemas, types, settings and logs.
var noValues = strings.Fields(`any bool boolean bytes char default disabled empty enabled false filtered hidden
	incorrect int integer invalid masked missing nil none null number object off optional placeholder redacted required
	str string text true undefined unknown unset value varchar yes`)

// reference fits a variable, a template's or a query's slot, and a YAML tag or alias.
var reference = lazy.Regexp(`^(?:\$(?:[({]|\d+$|[A-Za-z_][A-Za-z_.:>-]*\d?$|[A-Z_][A-Z0-9_]*$)|%(?:[({]|` +
	`[#+\d]*[a-z]$|\w+%)|#\{|\{\{|\{[\w.\[\]()]*\}$|` +
	`<.*>$|\[.*\]$|[!*&:@~]+[A-Za-z_.]*$|--|@Microsoft\.)`)

// isPlaceholder reports whether a value only stands for a secret, or repeats its name.
func isPlaceholder(name, value string) bool {
	isFiller := strings.Trim(value, "*xX.•-_#?") == "" || strings.HasSuffix(value, "...")
	isKeyword := slices.Contains(noValues, strings.ToLower(strings.TrimRight(value, ".!")))
	if isFiller || isKeyword || !isAlphanumeric(value[0]) && reference().MatchString(value) {
		return true
	}
	own := append(splitWords(name[max(len(name)-nameReach, 0):]), "password", "pass", "1", "2")
	first, last, repeatsName := "", "", true
	for word := range wordsOf(value) {
		first, last = cmp.Or(first, word), word
		repeatsName = repeatsName && slices.Contains(own, strings.ToLower(word))
	}
	if first == "" {
		return false
	}
	isPrompt := strings.EqualFold(first, "your") || strings.EqualFold(last, "here")
	isSlot := isPrompt || isUpperCase(value) && strings.Contains(value, "_")
	return isSlot && !looksRandom(value) || repeatsName && !hasByte(value, isSymbol)
}

func isSymbol(b byte) bool { return !inName[b] && b != ' ' }

var (
	versionOrTime = lazy.Regexp(`^(?:[\^~v]?\d{1,3}\.\d{1,3}\.\d{1,3}(?:-[a-z]+[.\d]*)?|\d{4}-\d\d-\d\dT[\d:.+Z-]+)$`)
	walletAddress = lazy.Regexp(`^0x[[:xdigit:]]{40}$`)
	// codeTerm fits a constant's number, a key's type, and a field.
	codeTerm = lazy.Regexp(`^(?:-?0x[[:xdigit:]]{1,8}|[A-Za-z]\w*(?:Private|Public)Key|[a-z_]+\.[a-z_.]*(?:password|` +
		`secret|token|key))$`)
)

// isPlainData reports whether a value's form shows that it is no secret. A password in quotes or in an environment
// variable is never code, and only a name as vague as "token" holds a wallet's address.
func (v namedValue) isPlainData() bool {
	kind := kindOfName(v.name)
	isData := kind == passwordName && (v.syntax == quotedString || v.syntax == literal && isUpperCase(v.name))
	return isLocation(v.value) || versionOrTime().MatchString(v.value) ||
		!isData && codeTerm().MatchString(v.value) || kind <= vagueName && walletAddress().MatchString(v.value)
}

// isLocation reports whether a value is a URL or a path, which says where a secret is kept.
func isLocation(value string) bool {
	value = strings.TrimPrefix(value, "@") // as curl names a file to send
	for _, start := range []string{"./", "../", "~/", "arn:"} {
		if strings.HasPrefix(value, start) {
			return true
		}
	}
	if strings.Contains(value, "://") || len(value) > 2 && value[1] == ':' && (value[2] == '\\' || value[2] == '/') {
		return true
	}
	if rest, ok := strings.CutPrefix(value, "/"); ok {
		folder, _, _ := strings.Cut(rest, "/")
		return !looksRandom(rest) || len(folder) >= 3 && !hasByte(folder[1:], isUpper) && !hasByte(folder, isDigit)
	}
	return slices.Contains(strings.Fields(".db .json .key .pem .sh .txt .yaml .yml"), path.Ext(value))
}
