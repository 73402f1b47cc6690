package classify

import "slices"

// readsRecords reports whether a tool that reads gives a service's own structured things. It must not for content,
// whose author could make it look like any record.
func (t *tool) readsRecords(found evidence) bool {
	nouns := t.objectWords()
	isListing := slices.Contains(t.words, "list") || found.word == "list" || found.word == "ls"
	isSearch := found.word == "search" || found.word == "find"
	switch {
	case found.action != reads || found.word == "grep" || found.word == "cat" || found.word == "tail":
		return false
	case isListing:
		return !listedContent.hasAny(nouns)
	case contentWords.hasExactly(t.summary) || t.returnsContent():
		return false
	case metadataNouns.has(last(nouns)) && !listedContent.hasAny(nouns):
		return true
	case isSearch:
		nouns = slices.DeleteFunc(nouns, pathNouns.has)
		isOfService := last(t.words) == "search" // which may well search the web
		return !contentNouns.hasAny(nouns) && (recordNouns.hasAny(nouns) || !isOfService && len(t.words) > 1)
	case contentNouns.hasAny(nouns) || letters[last(nouns)] || slices.ContainsFunc(t.arguments, argument.isPath):
		return false
	case found.source == inName && slices.Contains([]string{"get", "retrieve", "lookup", "describe"}, found.word):
		return len(nouns) > 0
	}
	return recordNouns.hasAny(nouns) || t.declaresRecords()
}

// objectWords returns the words of the name that say what is read: not the verb, nor what follows "by".
func (t *tool) objectWords() (nouns []string) {
	for _, word := range t.words {
		if word == "by" {
			break
		}
		if verbs()[word].action != reads || contentNouns[word] {
			nouns = append(nouns, word)
		}
	}
	return nouns
}

// returnsContent reports whether the description says "the content of" or "the text of".
func (t *tool) returnsContent() bool {
	for i := 1; i < len(t.summary); i++ {
		isContent := slices.Contains([]string{"content", "text", "body", "output"}, t.summary[i-1])
		if isContent && (t.summary[i] == "of" || t.summary[i] == "from") {
			return true
		}
	}
	return false
}

// declaresRecords reports whether the output schema has things with ids.
func (t *tool) declaresRecords() bool {
	results, _ := argumentsOf(t.output)
	return slices.ContainsFunc(results, func(a argument) bool { return a.head() == "id" })
}

// writesRecords reports whether a tool that changes something answers with the thing that it made.
func (t *tool) writesRecords(done action) bool {
	return len(t.addresses()) == 0 && (done == creates || done > produces && t.declaresRecords())
}
