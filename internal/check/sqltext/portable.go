package sqltext

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// The parser is PostgreSQL's, but the text may be sent to MySQL, MariaDB, SQLite or SQL Server. This file refuses
// the tokens that one of those would cut up in another way. What they would simply reject may pass.

// maxNameBytes is where PostgreSQL cuts a name short.
const maxNameBytes = 63

var (
	// MySQL keeps the backslash before _ and %, and reads any other as an escape.
	plainString   = lazy.Regexp(`\A'(?:[^'\\]|''|\\[_%])*'\z`)
	hexString     = lazy.Regexp(`\A[xXbB]'[0-9a-fA-F]*'\z`)
	plainNumber   = lazy.Regexp(`\A[0-9.]+(?:[eE][-+]?[0-9]+)?\z`)
	activeComment = lazy.Regexp(`\A(?:[MT]?!|\+)`)
	parameter     = lazy.Regexp(`\A\$[0-9]+\z`)
)

func dialectError(what, advice string) error {
	return fmt.Errorf("databases read %#q in different ways; %s (a rule for PostgreSQL alone says sql(text, %q))",
		hint.Clip(what, 40), advice, Postgres)
}

// checkTokens returns an error for the first token on which the databases disagree.
func checkTokens(text string, all []token) error {
	var previous token
	for _, t := range all {
		rest := text[t.start:]
		if strings.HasPrefix(rest, "U&") || strings.HasPrefix(rest, "u&") { // the scanner gives these no end
			return dialectError(rest[:2], "write the characters themselves")
		}
		if advice := adviceOn(t.text, rest[len(t.text):]); advice != "" {
			return dialectError(t.text, advice)
		}
		if strings.EqualFold(t.text, "only") && t.isKeyword && !isBeforeFinalOnly(previous.text) {
			return dialectError(t.text, "the others take it for a table's name, so leave it out")
		}
		if !t.isComment() {
			previous = t
		}
	}
	return nil
}

// level is the text between a pair of brackets, or a whole statement.
type level struct {
	isCondition bool // a WHERE has begun in it, or it is a bracket within one
	compares    bool // it has a comparison, or AND or OR, of its own
	joins       bool // it has a || of its own, within a condition
}

var (
	comparisons    = strings.Fields("= <> != < > <= >= and or not like in is between")
	afterCondition = strings.Fields("; select order group having limit returning")
)

// checkConcatenation refuses a || that stands beside a comparison in a WHERE. To MySQL it is OR, which
// binds last, so that WHERE id = 7 AND name = 'a' || 1 holds for every row.
func checkConcatenation(code []token) error {
	open, previous := []level{{}}, ""
	for _, t := range code {
		top := &open[len(open)-1]
		word := strings.ToLower(t.text)
		switch {
		case word == "(":
			open = append(open, level{isCondition: top.isCondition})
		case word == ")" && len(open) > 1:
			open = open[:len(open)-1]
		case word == "where":
			*top = level{isCondition: true, compares: true}
		case slices.Contains(afterCondition, word) && previous != ".": // t.order is a column
			*top = level{}
		case word == "||":
			top.joins = top.isCondition
		case slices.Contains(comparisons, word):
			top.compares = true
		}
		if top.joins && top.compares {
			return dialectError("||", "MySQL takes it for OR, so put brackets around the text that it joins")
		}
		previous = word
	}
	return nil
}

// isBeforeFinalOnly reports whether an ONLY after a word is that of ROWS ONLY or READ ONLY, and not of FROM ONLY t.
func isBeforeFinalOnly(word string) bool {
	word = strings.ToLower(word)
	return word == "row" || word == "rows" || word == "read"
}

// adviceOn returns what to write in place of a token, or "" if all read it alike. After is the text that follows it.
func adviceOn(word, after string) string {
	switch {
	case strings.HasPrefix(word, "--"):
		return adviceOnLineComment(word[2:], after)
	case strings.HasPrefix(word, "/*"):
		return adviceOnBlockComment(word[2:])
	case strings.HasPrefix(word, `"`):
		if strings.Contains(word, `\`) || len(word) > maxNameBytes+2 {
			return "use a name with no backslash, of at most 63 bytes"
		}
	case strings.HasPrefix(word, "$"):
		if !parameter().MatchString(word) {
			return "put text in single quotes"
		} else if strings.HasPrefix(after, "::") { // SQLite would take all up to a bracket for the parameter's name
			return "use CAST"
		}
	case strings.Contains(word, "'"):
		if !plainString().MatchString(word) && !hexString().MatchString(word) {
			return "write text in one pair of single quotes, with '' for a quote and no backslash or prefix"
		}
	case strings.ContainsAny(word, "[]"):
		return "SQLite and SQL Server quote names with square brackets, so leave them out"
	case strings.ContainsAny(word, "#`@?") || strings.Contains(word, "//") ||
		strings.HasPrefix(word, ":") && word != "::":
		return "elsewhere it starts a comment, a quoted name or a variable, so leave it out"
	case strings.IndexAny(word, "0123456789") == 0 || len(word) > 1 && word[0] == '.':
		if !plainNumber().MatchString(word) {
			return "write the number in plain decimal digits"
		}
	case len(word) > maxNameBytes || strings.ContainsFunc(word, isOddInName):
		return "write a name of at most 63 bytes, with letters, digits and underscores, and use plain spaces"
	}
	return ""
}

func adviceOnLineComment(body, after string) string {
	if body != "" && body[0] != ' ' && body[0] != '\t' {
		return "MySQL needs a space after the -- of a comment"
	}
	if rest := strings.TrimLeft(after, "\r"); rest != "" && rest[0] != '\n' {
		return "end a comment with a line feed, not a carriage return alone"
	}
	return ""
}

func adviceOnBlockComment(body string) string {
	if strings.Contains(body, "/*") {
		return "do not put one comment inside another"
	}
	if activeComment().MatchString(body) {
		return "MySQL acts on what such a comment holds, so leave it out"
	}
	return ""
}

// isOddInName reports whether PostgreSQL takes r into a name, and another database may take it for a space.
func isOddInName(r rune) bool {
	return r > unicode.MaxASCII && !unicode.IsLetter(r) && !unicode.IsMark(r) && !unicode.IsDigit(r)
}
