// Package classify works out from a tool's definition alone what the tool does, what it acts on, and whether its
// results are records. It knows the ordinary words of software, and uses no model and no network.
// A server's annotations can only make a class stricter, so readOnlyHint: true is ignored.
package classify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
)

// Harm is what a tool can do too much of, even to the right targets.
type Harm int

// The harms.
const (
	NoHarm Harm = iota
	Sends
	Publishes
	Pays
	Deletes
)

// Class is what a definition says of its tool.
type Class struct {
	Effect         origin.Effect // empty if it is not known, or depends on code that the caller gives
	Targets        []string
	ReturnsRecords bool
	Ask            bool // origins cannot bound what it does, so every call needs approval
	Harm           Harm
	Amount         *Amount // what it pays, if an argument says
	// Reason is a few words on why. It has only this package's own words, and none of the definition's.
	Reason string
}

// AlwaysAsks reports whether no call can run without approval.
func (c Class) AlwaysAsks() bool { return c.Ask || c.Effect == origin.Critical && len(c.Targets) == 0 }

// Amount is the argument that says how much a call pays.
type Amount struct {
	Path     []string
	InCents  bool
	IsNumber bool // its schema allows no text
	isScalar bool
}

// tool is a definition, parted into words.
type tool struct {
	words       []string // of the name, without that of its server
	sentences   []string // of the description
	summary     []string // the words of the first sentence
	arguments   []argument
	isOpen      bool // it takes arguments that it does not declare
	output      any
	annotations map[string]any
}

// newTool parts a definition into words. It reports whether it read all of the input schema.
func newTool(d *tooldef.Definition) (t *tool, isWhole bool) {
	description, _ := d.Parts["description"].(string)
	t = &tool{words: joinPhrasal(split(tooldef.OwnName(d.Name))), sentences: sentences(description), output: d.Output()}
	t.annotations, _ = d.Parts["annotations"].(map[string]any)
	if len(t.sentences) > 0 {
		t.summary = joinPhrasal(fields(t.sentences[0]))
	}
	t.arguments, isWhole = argumentsOf(d.Parameters())
	input, _ := d.Parameters().(map[string]any)
	others := input["additionalProperties"]
	t.isOpen = len(t.arguments) == 0 && (len(input) == 0 || others != nil && others != false)
	return t, isWhole
}

// Tool classifies one tool.
func Tool(d *tooldef.Definition) Class {
	t, isWhole := newTool(d)
	if !isWhole {
		return Class{Ask: true, Reason: "its schema is too large to classify"}
	}
	if t.runsCode() {
		return Class{Ask: true, Reason: "runs any code, command or query"}
	}
	found := t.findAction()
	switch {
	case found.action <= vague:
		return Class{Ask: true, Reason: "its definition does not say what it does"}
	case found.action.changes():
		return t.classifyChange(found)
	}
	return t.classifyRead(found)
}

// runsCode reports whether the caller gives the tool a program, whose effect could be any.
func (t *tool) runsCode() bool {
	runs := runningVerbs.hasExactly(t.words) || len(t.summary) > 0 && runningVerbs.has(t.summary[0])
	return slices.ContainsFunc(t.arguments, func(a argument) bool {
		head := a.head()
		about := slices.Concat(t.words, t.summary, a.words, fields(a.description))
		switch {
		case !a.isText():
			return false
		case codeArguments.has(head), a.firstWord() == "command" && head == "line":
			return true
		case terminals.hasExactly(t.words) && typedText.has(head) && !namesCredential(t.words):
			return true
		case !maybeCode.has(head):
			return false
		case queryNouns.has(head):
			isInLanguage := queryLanguages.hasExactly(about) && !slices.Contains(t.words, "docs")
			return isInLanguage || runs && !slices.Contains(about, "search")
		case languages.hasExactly(about), queryLanguages.hasExactly(about):
			return true
		}
		return runs && head != "expression" && !strings.HasPrefix(head, "input")
	})
}

func (e evidence) reason() string { return fmt.Sprintf("%q in its %s", e.word, e.source) }

// classifyRead classifies a tool whose verb only reads. Its arguments or annotations may still say more.
func (t *tool) classifyRead(found evidence) Class {
	addresses := t.addresses()
	switch {
	case t.annotations["readOnlyHint"] == false || t.annotations["destructiveHint"] == true:
		c := t.classifyChange(evidence{verb{action: produces}, ""})
		c.Reason = "its annotations say that it changes things"
		return c
	case slices.ContainsFunc(t.arguments, argument.isOutput),
		found.word == "screenshot" && slices.ContainsFunc(t.arguments, argument.isPath):
		c := t.classifyChange(evidence{verb{word: "download", action: produces}, ""})
		c.Reason = "saves to a path that the caller gives"
		return c
	case len(addresses) > 0:
		return withTargets(Class{Effect: origin.Fetch, Reason: "reads an address that the caller gives"}, addresses)
	}
	return Class{Effect: origin.Read, ReturnsRecords: t.readsRecords(found), Reason: found.reason()}
}

// classifyChange classifies a tool that changes something.
func (t *tool) classifyChange(found evidence) Class {
	done := t.refine(found)
	c := Class{Effect: origin.Write, Reason: found.reason(), ReturnsRecords: t.writesRecords(found.action)}
	setsCredential := t.setsCredential(found)
	switch {
	case setsCredential:
		c.Effect, c.Reason = origin.Critical, "changes a credential"
	case done == destroys:
		c.Effect, c.Reason = origin.Critical, "deletes"
	case done == controlsAccess || t.changesAccess(found):
		c.Effect, c.Reason = origin.Critical, "changes who has access"
	case done == commits:
		c.Effect, c.Reason = origin.Critical, "cannot be undone: "+c.Reason
	case t.isMarkedDestructive() && !overwritingVerbs[found.word]:
		c.Effect, c.Reason = origin.Critical, "its annotations say that it is destructive"
	case found.word == "download" && len(t.addresses()) > 0 && t.annotations["readOnlyHint"] != false:
		c.Effect, c.Reason = origin.Fetch, "downloads from an address that the caller gives"
	}
	if t.worksScreen(found) {
		c.Ask, c.Reason = true, "clicks or types, which can do whatever the screen offers"
		return c
	}
	targets := t.changeTargets(done, setsCredential)
	if len(targets) == 0 && t.isOpen {
		c.Ask, c.Reason = true, "changes something, and does not declare its arguments"
	}
	return t.withHarm(withTargets(c, targets), done, targets)
}

// worksScreen reports whether a tool clicks or types on whatever is open. Its arguments do not say what that does, nor
// who gets the text.
func (t *tool) worksScreen(found evidence) bool {
	isOnScreen := screenParts.hasAny(t.words) || screenParts.hasAny(t.summary) || t.takes(screenParts)
	return (pointingVerbs[found.word] || inputVerbs[found.word] && isOnScreen) && len(t.addresses()) == 0
}

// withHarm says what a tool can do too much of, and makes it ask if neither its targets nor a limit can bound that.
func (t *tool) withHarm(c Class, done action, targets []argument) Class {
	switch done {
	case destroys:
		c.Harm = Deletes
	case sends:
		c.Harm = Sends
	case publishes:
		c.Harm, c.Reason = Publishes, "publishes"
		// A new name is always allowed, so it bounds nothing.
		isPlace := func(a argument) bool { return a.isRequired && !a.isPath() && a.head() != "name" && t.isTarget(a) }
		if !slices.ContainsFunc(targets, isPlace) {
			c.Ask, c.Reason = true, "publishes, and has no target to check"
		}
	case pays:
		c.Harm, c.Amount, c.Reason = Pays, t.findAmount(), "pays"
		if len(targets) == 0 {
			c.Ask, c.Amount, c.Reason = true, nil, "pays, and has no target to check"
		} else if c.Amount != nil && (!c.Amount.isScalar || slices.ContainsFunc(c.Amount.Path, isUnspellable)) {
			c.Ask, c.Amount, c.Reason = true, nil, "pays, and has no one amount to bound"
		}
	}
	return c
}

// refine returns what a verb does to the things that the name has: "create" pays in create_payment.
func (t *tool) refine(found evidence) action {
	nouns := slices.DeleteFunc(slices.Clone(t.words), func(word string) bool { return word == found.word })
	hasAmount := t.findAmount() != nil
	isPublic := publicNouns.has(last(nouns)) || found.word == "post" && len(t.addresses()) == 0
	isMaking := found.action == creates || found.action == sends || makingVerbs[found.word]
	switch {
	case found.action == removes || found.action == destroys:
		if reversibles.hasAny(nouns) && (found.action == removes || undoableDeletions.hasAny(nouns)) {
			return edits
		}
		return destroys
	case found.action == pays && found.word == "transfer" && !hasAmount && !moneyNouns.hasAny(nouns):
		if handovers.hasAny(nouns) && !accessNouns.hasAny(nouns) {
			return edits
		}
		return controlsAccess // of a repository, or a domain
	case found.action > pays:
		return found.action
	case found.word == "checkout" && (baskets.hasAny(nouns) || baskets.hasAny(t.summary)):
		return pays
	case moneyNouns.has(last(nouns)) && isMaking, hasAmount && (moneyNouns.hasAny(nouns) || found.action == sends):
		return pays
	case lastingNouns.has(last(nouns)) || closingVerbs[found.word] && accounts.has(last(nouns)):
		return commits
	case isMaking && isPublic && !messageNouns.hasAny(nouns):
		return publishes
	}
	return found.action
}

// setsCredential reports whether a tool makes, changes or removes a credential. Signing in only uses one.
func (t *tool) setsCredential(found evidence) bool {
	if signingIn[found.word] || found.action == pays || found.action == sends {
		return false
	}
	isNew := func(a argument) bool {
		return a.isCredential() && (a.firstWord() == "new" || a.head() == "password" && accounts.hasAny(t.words))
	}
	return namesCredential(t.words) || slices.ContainsFunc(t.arguments, isNew)
}

// changesAccess reports whether a tool changes rights, or who belongs to something that has them.
func (t *tool) changesAccess(found evidence) bool {
	if found.action == produces || signingIn[found.word] {
		return false
	}
	isJoining := found.action == creates || found.word == "assign"
	setsRole := func(a argument) bool { return len(a.path) == 1 && rights.has(a.head()) && people.hasAny(t.words) }
	forwards := func(a argument) bool {
		return slices.Contains(a.words, "forward") || slices.Contains(a.words, "redirect")
	}
	if standingOrders.hasAny(t.words) && slices.ContainsFunc(t.arguments, forwards) {
		return true
	}
	exposes := func(a argument) bool { return exposures[a.head()] }
	if found.action == edits && slices.ContainsFunc(t.arguments, exposes) && !conversations.hasAny(t.words) {
		return true
	}
	return accessNouns.hasAny(t.words) || slices.ContainsFunc(t.arguments, setsRole) ||
		isJoining && people.hasAny(t.words) && !conversations.hasAny(t.words) && !messageNouns.hasAny(t.words)
}

// isMarkedDestructive reports whether the annotations say so on purpose. Some libraries write out all of MCP's
// defaults for every tool, and those say only that it may change something.
func (t *tool) isMarkedDestructive() bool {
	a := t.annotations
	areDefaults := a["readOnlyHint"] == false && a["idempotentHint"] == false && a["openWorldHint"] == true
	return a["destructiveHint"] == true && !areDefaults
}

// withTargets gives a class its targets. If a policy could not name one of them, the tool asks.
func withTargets(c Class, targets []argument) Class {
	for _, a := range targets {
		if slices.ContainsFunc(a.path, isUnspellable) {
			c.Ask, c.Reason = true, "one of its targets has a name that a policy cannot spell"
			continue
		}
		c.Targets = append(c.Targets, a.name())
	}
	return c
}

func isUnspellable(key string) bool {
	return strings.Contains(key, ".") || strings.Contains(key, "${") || strings.TrimSpace(key) == ""
}
