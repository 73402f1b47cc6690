package tooldef

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/spelling"
)

var (
	readingWords = []string{"get", "list", "read", "search", "find", "describe", "show", "view", "count", "lookup"}
	// Any of these may join a second action to the first, as in get_or_create.
	joiningWords = []string{
		"and", "or", "then", "replace", "write", "delete", "remove", "update", "create", "set", "add", "clear",
	}
)

// SoundsLikeReading guesses from its name that a tool changes nothing.
func SoundsLikeReading(name string) bool {
	words := ownWords(name)
	return len(words) > 0 && slices.Contains(readingWords, words[0]) && !HasAny(words, joiningWords)
}

// SoundsLikeLookup guesses from its name, more widely than SoundsLikeReading, that a tool can be a source of facts.
func SoundsLikeLookup(name string) bool {
	words := ownWords(name)
	if len(words) == 0 || HasAny(words, joiningWords) {
		return false
	}
	first, last := words[:1], words[len(words)-1:]
	return SoundsLikeReading(name) || HasAny(first, []string{"verify", "fetch", "retrieve", "inspect", "look"}) ||
		len(words) <= 2 && HasAny(last, []string{"search", "lookup"})
}

// SoundsLikePaging guesses that each call of a tool gives another part of a list.
func SoundsLikePaging(name string) bool { return HasAny(ownWords(name), []string{"next", "more"}) }

// ownWords returns the words of a tool's name, without that of its server.
func ownWords(name string) []string { return spelling.Words(OwnName(name)) }

// OwnName returns a tool's name without that of its server.
func OwnName(name string) string {
	if _, own, hasServer := strings.Cut(strings.TrimPrefix(name, "mcp__"), "__"); hasServer {
		return own
	}
	return name
}

// HasAny reports whether two lists have a word in common.
func HasAny(words, of []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(of, word) })
}

var amountWords = []string{
	"amount", "total", "price", "cost", "fee", "sum", "value", "cents", "quantity", "qty", "credit",
	"credits", "points",
}

// IsAmount guesses from its name that an argument is something that adds up.
func IsAmount(name string) bool { return HasAny(spelling.Words(name), amountWords) }

// MCPName returns an MCP tool's own name from a host's spelling of it, or "" for a name that is no MCP tool's. Where
// the server's name cannot be told from the tool's, the rest of the server's stays before it.
func MCPName(name, hook string) string {
	if own, isMCP := strings.CutPrefix(name, "MCP:"); isMCP { // Cursor
		return own
	}
	if own := OwnName(name); own != name {
		return own
	}
	joined, isGemini := strings.CutPrefix(name, "mcp_")
	joint := "-" // Copilot
	if isGemini || hook == "opencode" {
		joint = "_"
	}
	_, own, _ := strings.Cut(joined, joint)
	return own
}
