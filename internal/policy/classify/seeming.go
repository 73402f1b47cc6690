package classify

import "slices"

// This file finds the changes of tools whose first verb only seems to read.

// movement returns a change if a verb such as "navigate" moves something other than a browser or a reader of files.
func (t *tool) movement(found, described evidence) evidence {
	isExplained := described.action.onlyAnswers() && !movingVerbs[described.word]
	isVirtual := len(t.addresses()) > 0 || t.takes(browsed) || browsed.hasAny(t.words) || browsed.hasAny(t.summary)
	if !movingVerbs[found.word] || isExplained || isVirtual || t.isAnswer() {
		return evidence{}
	}
	found.action = edits
	return found
}

// purpose returns the change that a description gives as the aim of a means, as in "Scan a code to pay". After any
// other read, such words describe the answer: "List the bills to pay".
func (t *tool) purpose(found evidence) (aim evidence) {
	if !meansVerbs[found.word] {
		return evidence{}
	}
	for i, word := range t.summary {
		if word == "for" { // "Scan for packages to update"
			break
		}
		v := verbs()[word]
		if makingVerbs[word] && moneyNouns.hasAny(t.summary[i:]) {
			v.action = pays
		}
		if last(t.summary[:i]) == "to" && v.action > produces && (!v.isNoun || t.hasObjectAt(i) || v.action == pays) {
			aim = greater(aim, evidence{v, inDescription})
		}
	}
	return aim
}

// finalVerb returns the verb that ends a name such as scan_qr_pay, if anything shows that it is not the read's object,
// as it is in get_net_pay.
func (t *tool) finalVerb(found evidence) evidence {
	v := verbs()[last(t.words)]
	if found.action != reads || v.action <= produces || slices.Contains(t.words, "to") {
		return evidence{}
	}
	isVerb := !v.isNoun && (meansVerbs[found.word] || t.takesPayload())
	for i, word := range t.summary {
		isVerb = isVerb || inflected(word) == v && last(t.summary[:i]) == "to" && t.hasObjectAt(i)
	}
	if !isVerb {
		return evidence{}
	}
	return evidence{v, inName}
}

// hasObjectAt reports whether an object follows the summary's word at i.
func (t *tool) hasObjectAt(i int) bool { return i+1 < len(t.summary) && objectWords[t.summary[i+1]] }
