package classify

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// What an argument's description says that it is, in its first words.
var (
	describesAddress = lazy.Regexp(`(?i)^\W*(\w+\W+){0,5}(urls?|uris?|hostname|web address)\b`)
	describesTime    = lazy.Regexp(`(?i)\b(date|time|timestamp|currency|language|unit)\b`)
	describesPath    = lazy.Regexp(`(?i)\b(path|directory|folder)\b`)
	describesTarget  = lazy.Regexp(`(?i)^\W*(\w+\W+){0,3}(ids?|identifier|path|iban|recipients?|username|` +
		`e-?mail address(es)?|(phone|account) number)\b`)
)

// isAddress reports whether the argument may name a place on a network.
func (a argument) isAddress() bool {
	if !a.isText() {
		return false
	}
	isNamed := addressNouns.has(a.head()) || slices.Contains(a.words, "url") || slices.Contains(a.words, "uri")
	hasFormat := slices.Contains([]string{"uri", "url", "iri", "uri-reference", "hostname", "ipv4", "ipv6"}, a.format)
	isContent := notTargets.has(a.head()) && a.head() != "input" && a.head() != "location"
	return isNamed && !isContent || hasFormat ||
		!isContent && a.head() != "id" && describesAddress().MatchString(a.description)
}

func (a argument) isPath() bool {
	return a.isText() && (pathNouns.has(a.head()) || a.head() == "name" && pathNouns.hasAny(a.words))
}

// isOutput reports whether the argument is a path that the tool writes to.
func (a argument) isOutput() bool {
	name := strings.Join(a.words, " ")
	isPath := a.isPath() || a.isText() && outputWords.has(a.head()) && describesPath().MatchString(a.description)
	return isPath && outputWords.hasAny(a.words) || a.isText() && (name == "save to" || name == "save as")
}

func (a argument) isCredential() bool {
	return a.isText() && namesCredential(a.words) && (a.head() == "key" || !idNouns.has(a.head()))
}

// isTarget reports whether an argument says to whom, to where or on what the tool acts.
func (t *tool) isTarget(a argument) bool {
	head := a.head()
	switch {
	case a.isAddress() || a.isPath() || a.isOutput() || a.isText() && a.format == "email":
		return true
	case !a.isText() && !a.isNumber() || strings.HasPrefix(a.format, "date"):
		return false
	case idNouns.has(head) || (head == "name" || head == "names") && a.isText():
		return !notIdentifiers.hasAny(a.words) && !a.isMeasure()
	case !a.isText():
		return false
	case head == "code":
		return slices.Contains(a.words, "postal") || slices.Contains(a.words, "zip") || slices.Contains(a.words, "sort")
	case head == "to" || head == "from":
		return !notTargets.hasAny(a.words) && !describesTime().MatchString(a.description) // not date_to
	case postalNouns.has(head):
		return len(a.words) > 1 || len(a.parentWords) > 0 || !accounts.hasAny(t.words)
	case partyNouns.has(head):
		return true
	case notTargets.has(head) || a.isCredential():
		// The value of {"recipient": {"value": …}} is the recipient.
		return head == "value" && partyNouns.has(last(a.parentWords))
	}
	return t.isNamedAfter(a) || describesTarget().MatchString(a.description) ||
		head == "line" && a.firstWord() == "address"
}

func (a argument) firstWord() string { return strings.Join(a.words[:min(1, len(a.words))], "") }

// isMeasure reports whether a number counts things, as number_of_guests does.
func (a argument) isMeasure() bool { return slices.Contains(a.words, "of") && a.isNumber() }

// isNamedAfter reports whether the tool's name has the argument's, as book_table has `table`.
func (t *tool) isNamedAfter(a argument) bool {
	return !a.types["object"] && slices.ContainsFunc(t.words, func(word string) bool {
		return slices.Contains(stems(a.head()), word) || slices.Contains(stems(word), a.head())
	})
}

func (t *tool) filter(keep func(argument) bool) (kept []argument) {
	for _, a := range t.arguments {
		if keep(a) {
			kept = append(kept, a)
		}
	}
	return kept
}

func (t *tool) addresses() []argument { return t.filter(argument.isAddress) }

// changeTargets returns the targets of a tool that changes something. If no argument is known to be one, those that
// it needs stand in, unless they are known not to be.
func (t *tool) changeTargets(done action, setsCredential bool) []argument {
	targets := t.filter(func(a argument) bool {
		isData := done == produces && a.path[0] == "data" && !a.isAddress() && !a.isPath() // as of a chart
		return t.isTarget(a) && !isData || setsCredential && a.isNewCredential()
	})
	if done == creates && !slices.ContainsFunc(targets, func(a argument) bool { return a.isRequired }) {
		// A call need name nothing else, so the new thing's title says what it acts on.
		targets = append(targets, t.filter(func(a argument) bool {
			return a.head() == "title" && a.isText() && !t.isTarget(a)
		})...)
	}
	if len(targets) > 0 || done == produces {
		return targets
	}
	return t.filter(func(a argument) bool {
		if a.types["object"] {
			return true // its members are not declared, so any of them may be one
		}
		isContent := notTargets.has(a.head()) && (a.head() != "title" || done < removes || done == publishes)
		isPlain := a.isText() && !strings.HasPrefix(a.format, "date")
		return a.isRequired && isPlain && !isContent && !a.isCredential() && !notIdentifiers.hasAny(a.words)
	})
}

func (a argument) isNewCredential() bool {
	return a.isCredential() && !slices.Contains(a.words, "old") && !slices.Contains(a.words, "current")
}

// namesCredential reports whether words speak of a password, a token or a key that opens something.
func namesCredential(words []string) bool {
	for i, word := range words {
		isOfKind := func(noun string) bool { return i > 0 && credentialKinds[noun][words[i-1]] }
		if credentials.has(word) || slices.ContainsFunc(stems(word), isOfKind) {
			return true
		}
	}
	return false
}

// findAmount returns the argument that says how much a tool pays, or nil.
func (t *tool) findAmount() *Amount {
	amounts := t.filter(func(a argument) bool {
		isAmount := amountNouns.has(a.head()) || a.firstWord() == "amount" && !notTargets.has(a.head())
		isMoney := a.isNumber() || a.head() != "value" || amountNouns.hasAny(a.parentWords) ||
			moneyNouns.hasAny(t.words)
		return isAmount && isMoney && (a.isNumber() || a.isText())
	})
	if len(amounts) == 0 {
		return nil
	}
	i := slices.IndexFunc(amounts, func(a argument) bool { return slices.Contains(a.words, "amount") })
	a := amounts[max(i, 0)]
	return &Amount{
		Path:     a.path,
		InCents:  minorUnits.hasAny(a.words) || minorUnits.hasAny(fields(a.description)),
		IsNumber: a.isNumber() && len(a.types) == 1,
		isScalar: !a.inList && !a.types["object"],
	}
}
