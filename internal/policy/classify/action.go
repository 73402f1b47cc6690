package classify

import (
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// evidence is a verb, and the part of the definition that has it.
type evidence struct {
	verb
	source string
}

const (
	inName        = "name"
	inDescription = "description"
)

// greater returns the evidence of the graver action, or the first if they are alike.
func greater(a, b evidence) evidence {
	if b.action > a.action {
		return b
	}
	return a
}

// gravest is greater for any number.
func gravest(all ...evidence) evidence {
	return slices.MaxFunc(all, func(a, b evidence) int { return int(a.action - b.action) })
}

// findAction works out what the tool does. It only reads if no part of its definition says otherwise.
func (t *tool) findAction() evidence {
	described := t.describedAction()
	found := t.combine(t.resolve(t.namedAction(described)), described)
	if found.action.onlyAnswers() {
		found = gravest(found, t.sideEffect(), t.purpose(found), t.finalVerb(found), t.movement(found, described))
	}
	if found.action <= vague && !t.hasOpenSelector() {
		found = greater(found, t.mentionedChange())
	}
	return greater(found, t.selectedAction(found))
}

// resolve settles the verbs of a name whose meaning depends on their object.
func (t *tool) resolve(named evidence) evidence {
	switch {
	case named.action == vague && makingVerbs[named.word] && moneyNouns.has(last(t.words)):
		named.action = pays
	case named.word == "request" && t.words[0] == "request" && len(t.words) > 1 && len(t.addresses()) == 0:
		named.action = creates
	case named.word == "open" && (opened.has(last(t.words)) || len(t.words) == 1 && len(t.addresses()) > 0):
		named.action = reads
	case named.word == "extract" && (archives.hasAny(t.words) || t.takes(archives)):
		named.action = produces
	case named.word == "open" && entrances.has(last(t.words)):
		named.action = controlsAccess
	case named.word == "format" && disks.has(last(t.words)):
		named.action = destroys
	case named.word == "close" && slices.Contains(stems(last(t.words)), "position"):
		named.action = pays
	case named.action == reads && len(t.sentences) > 0 && changingIdiom().MatchString(t.sentences[0]):
		named.action = edits
	}
	return named
}

// changingIdiom matches a description in which a verb that usually reads does something: "List a house for sale".
var changingIdiom = lazy.Regexp(`(?i)^\W*(lists? (an?|your) .* for (sale|rent|auction)|checks? (an?|the) .* as ` +
	`(done|complete)|` +
	`(show|display)s? an? (\w+ )?(notification|alert|dialog|toast)( |$)|reads? .*\b(aloud|out loud)|issues? an? new )`)

// takes reports whether the name of an argument has one of the words.
func (t *tool) takes(words set) bool {
	return slices.ContainsFunc(t.arguments, func(a argument) bool { return words.hasAny(a.words) })
}

// combine weighs the name's verb against the description's.
func (t *tool) combine(named, described evidence) evidence {
	isSurely := described.action.changes() && !described.isNoun
	switch {
	case named.action <= vague && t.hasOpenSelector():
		return named
	case named.action <= vague && described.action.onlyAnswers():
		if named.action == vague && !named.isNoun || t.takesPayload() {
			return named // "Returns the receipt" does not say what happened first
		}
		return described
	case named.action <= vague && described.action > vague:
		return described
	case named.action == produces && named.isNoun && described.action == reads && !savingVerbs[named.word]:
		return described
	case isSurely && (named.action <= produces || described.action == destroys && named.action != removes):
		return greater(named, described)
	case named.action == unknown && described.action == unknown && t.isAnswer() && !t.mayStartWithVerb():
		return evidence{verb{word: last(t.words), action: reads}, inName}
	}
	return named
}

// takesPayload reports whether a tool is given something to store or send, or says that it has changed something.
func (t *tool) takesPayload() bool {
	isPayload := func(a argument) bool { return a.isRequired && payloads.has(a.head()) || a.firstWord() == "new" }
	isChanged := func(word string) bool {
		stem, isPast := strings.CutSuffix(word, "ed")
		return word == "new" || isPast && max(verbs()[stem].action, verbs()[stem+"e"].action) > produces
	}
	return slices.ContainsFunc(t.arguments, isPayload) || slices.ContainsFunc(t.summary, isChanged)
}

// hasOpenSelector reports whether an argument names an action, and its schema does not say which there are.
func (t *tool) hasOpenSelector() bool {
	return slices.ContainsFunc(t.arguments, func(a argument) bool {
		return a.isSelector() && a.isText() && a.head() != "mode" && len(t.addresses()) == 0
	})
}

// isSelector reports whether the argument chooses among the tool's actions.
func (a argument) isSelector() bool {
	isPlain := len(a.words) == 1 || a.firstWord() == "http" || len(a.words) == 2 && a.head() == "type"
	isNamed := selectors.has(a.head()) || a.firstWord() == "action" || a.firstWord() == "operation"
	return len(a.path) == 1 && isPlain && isNamed && !slices.Contains(fields(a.description), "filter")
}

// namedAction returns the gravest action of the name's clauses.
func (t *tool) namedAction(described evidence) (found evidence) {
	start := 0
	for end := 0; end <= len(t.words); end++ {
		if end < len(t.words) && !conjunctions[t.words[end]] {
			continue
		}
		v := t.clauseVerb(t.words[start:end], described)
		// In get_posts_and_comment, the second clause may be only a noun.
		isObject := start > 0 && v.isNoun && end-start == 1 && described.action == reads && !t.describes(v.word)
		if !isObject || t.takesPayload() {
			found = greater(found, evidence{v, inName})
		}
		start = end + 1
	}
	return found
}

// describes reports whether the description's first sentence has "and WORD" as a verb with an object.
func (t *tool) describes(word string) bool {
	for i := 1; i+1 < len(t.summary); i++ {
		if conjunctions[t.summary[i-1]] && slices.Contains(stems(t.summary[i]), word) && objectWords[t.summary[i+1]] {
			return true
		}
	}
	return false
}

// clauseVerb picks the verb among words that may also be a service's name or the verb's object.
func (t *tool) clauseVerb(words []string, described evidence) verb {
	var candidates []verb
	for _, word := range words {
		if v, ok := verbs()[word]; ok {
			candidates = append(candidates, v)
		}
	}
	if len(candidates) == 0 {
		return verb{}
	}
	first := candidates[0]
	saysRead := described.action.onlyAnswers()
	if !first.action.changes() && first.action != vague && saysRead && (!first.isNoun || first.word == described.word) {
		return first // get_update_status
	}
	if words[0] == "get" && len(candidates) > 1 && words[1] != candidates[1].word && !described.action.changes() {
		return first // get_status_update
	}
	var worst verb
	for _, v := range candidates {
		isVerb := !v.isNoun || v == first && v.word == described.word
		if isVerb && v.action.changes() && v.action > worst.action {
			worst = v
		}
	}
	if worst.action != unknown {
		return worst
	}
	if i := slices.IndexFunc(candidates, func(v verb) bool { return v.word == described.word }); i >= 0 && !saysRead {
		return candidates[i]
	}
	for _, v := range candidates {
		if v.action.onlyAnswers() && t.isReadingVerb(v, first, words, saysRead) {
			return v
		}
	}
	if first.isNoun && saysRead && (first.word != words[0] || t.isAnswer()) {
		return verb{} // order_status, whose description decides
	}
	if first.isNoun && first.word != words[0] && described.action.changes() {
		return greater(evidence{verb: first}, described).verb
	}
	for _, v := range candidates {
		if v.action.changes() {
			return v
		}
	}
	if first.action == vague {
		return first
	}
	return verb{}
}

// isReadingVerb reports whether v is the verb of a name, and not its object as in archive_list.
func (t *tool) isReadingVerb(v, first verb, words []string, saysRead bool) bool {
	switch {
	case saysRead || !v.isNoun && (v == first || v.word == last(words)):
		return true
	case v != first:
		return false
	case v.word == words[0]:
		return true
	case len(t.summary) > 1 && objectWords[t.summary[1]]:
		return false // the description starts with another verb
	}
	// After a service's name, with no help from the description: chat_list_channels, or shop_search with a query.
	hasQuery := slices.ContainsFunc(t.arguments, func(a argument) bool { return queryNouns.has(a.head()) })
	return v.word != last(words) && strings.HasSuffix(last(words), "s") || v.word == "search" && hasQuery
}

// isAnswer reports whether the name ends as user_info does, and no argument could be a new value for that.
func (t *tool) isAnswer() bool {
	noun := last(t.words)
	setsIt := func(a argument) bool { return a.head() == noun || a.head() == "value" || a.head() == "content" }
	return answerNouns.has(noun) && !slices.ContainsFunc(t.arguments, setsIt) && !t.takesPayload()
}

// mayStartWithVerb reports whether a word that is not known may be the tool's verb, as in bump_version. Only a
// description that starts in another way shows that it is not.
func (t *tool) mayStartWithVerb() bool {
	if len(t.summary) < 2 {
		return len(t.words) > 1
	}
	return objectWords[t.summary[1]] || len(t.words) > 1 && slices.Contains(stems(t.summary[0]), t.words[0])
}

// describedAction returns the verb that starts the description.
func (t *tool) describedAction() (found evidence) {
	if len(t.sentences) == 0 {
		return evidence{}
	}
	for _, word := range slices.Sorted(maps.Keys(unspacedVerbs())) {
		if strings.Contains(t.sentences[0], word) {
			found = greater(found, evidence{unspacedVerbs()[word], inDescription})
		}
	}
	if found.action != unknown {
		return found
	}
	for i, word := range t.summary {
		if describingVerbs.has(word) && (word != "return" || !slices.Contains(t.words, word)) {
			return evidence{verb{word: word, action: reads}, inDescription}
		}
		if leadIns[word] || strings.HasSuffix(word, "ly") && verbs()[word].action == unknown {
			continue
		}
		v, rest := inflected(word), t.summary[i+1:]
		if len(rest) > 0 && objectWords[rest[0]] && rest[0] != "to" || v.word == "mark" {
			v.isNoun = false
		}
		return evidence{v, inDescription}
	}
	return evidence{}
}

// inflected returns the verb that a word such as "creates" or "creating" is a form of.
func inflected(word string) verb {
	forms := stems(word)
	if stem, ok := strings.CutSuffix(word, "ing"); ok && len(stem) > 2 {
		forms = append(forms, stem, stem+"e", stem[:len(stem)-1])
	}
	for _, form := range forms {
		if v, ok := verbs()[form]; ok {
			return v
		}
	}
	return verb{}
}

// sideEffect returns a change that the description adds to a read: "and saves them", or "Also deletes it."
func (t *tool) sideEffect() (found evidence) {
	for n, sentence := range t.sentences {
		sentence = laterClause().ReplaceAllString(sentence, " and $1")
		words := joinPhrasal(fields(leadingList().ReplaceAllString(sentence, "$1 and ")))
		for i, word := range words {
			if negations[word] || n > 0 && adviceWords[word] {
				break
			}
			found = greater(found, evidence{t.secondVerb(words, i, n == 0), inDescription})
		}
	}
	return found
}

// leadingList matches the start of "Read, write or list" and of "Get/set".
var leadingList = lazy.Regexp(`^\s*(\w+)\s*[,/]`)

// laterClause matches a verb and its object after a comma: "Fetch the mail, marking it as read".
var laterClause = lazy.Regexp(`(?i),\s*(\w+ (it|them|the|an?|all|each|any)\b)`)

// secondVerb returns the word at i if it is a verb that changes something, and the tool is its subject. After the
// first sentence, an imperative is advice to the caller.
func (t *tool) secondVerb(words []string, i int, isFirstSentence bool) verb {
	v, before := inflected(words[i]), last(words[:i])
	isThirdPerson := v.word != words[i] && strings.HasSuffix(words[i], "s")
	hasObject := i+1 < len(words) && objectWords[words[i+1]]
	isJoined := joiners[before] && (isFirstSentence || isThirdPerson || before == "will")
	switch {
	case usedUp[words[i]] && (before == "is" || before == "are" || before == "then") && !resultWords.hasExactly(words):
		return verb{word: words[i], action: edits}
	case v.word == "manage" && isJoined:
		return verb{word: v.word, action: edits}
	case v.action <= produces:
	case v.word == "trigger" && len(t.addresses()) > 0: // any request may, and a fetch is judged for it
	case pluralNouns[words[i]] && !hasObject && i > 2: // "news and updates", but not "Finds and updates rows"
	case isJoined && (hasObject || !v.isNoun), i == 0 && isThirdPerson && hasObject:
		return v
	}
	return verb{}
}

// mentionedChange returns the gravest change in the first sentence, for a tool whose verb is not known.
func (t *tool) mentionedChange() (found evidence) {
	for _, word := range t.summary {
		if v := inflected(word); v.action > produces && !v.isNoun {
			found = greater(found, evidence{v, inDescription})
		}
	}
	return found
}

// quotedWord matches the choices that a description lists for an argument with no enum.
var quotedWord = lazy.Regexp("[\"'`]([A-Za-z_-]+)[\"'`]")

// selectedAction returns the gravest action that an argument such as `action` or `method` can choose.
func (t *tool) selectedAction(named evidence) (found evidence) {
	for _, a := range t.arguments {
		if len(a.path) > 1 {
			continue
		}
		if a.types["boolean"] && len(a.words) > 0 && !named.action.changes() &&
			changingFlags[strings.Join(a.words, " ")] {
			found = greater(found, evidence{verb{word: a.words[0], action: edits}, "arguments"})
		}
		if !a.isSelector() || a.head() == "mode" && named.action.changes() {
			continue
		}
		choices := a.choices
		if !a.isFixed && named.action > vague {
			for _, match := range quotedWord().FindAllStringSubmatch(a.description, -1) {
				choices = append(choices, match[1])
			}
		}
		if a.head() == "method" && a.isText() && len(t.addresses()) > 0 {
			choices = append(choices, "delete") // any HTTP method
		}
		found = greater(found, chosenAction(choices, a.isFixed))
	}
	return found
}

// chosenAction returns the gravest of the choices. They only read if they are all that there is, and each is a read.
func chosenAction(choices []string, areAll bool) (found evidence) {
	for _, choice := range choices {
		words := joinPhrasal(split(choice))
		v := new(tool).clauseVerb(words, evidence{})
		areAll = areAll && (v.action.onlyAnswers() || choice == "HEAD" || choice == "OPTIONS")
		found = greater(found, evidence{v, "choice of actions"})
	}
	if !areAll && !found.action.changes() {
		return evidence{}
	}
	return found
}
