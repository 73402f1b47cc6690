package expr

import (
	"cmp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

const (
	maxClauses      = 5  // in one cause
	maxShownPattern = 40 // bytes of a regular expression that a person can be expected to read
)

// clause is one true statement about a value.
type clause struct {
	subject operand
	fact    string // such as "is over"; "" if the value says it all
	need    string // what would have passed, such as "may be at most"; it may be ""
	other   *operand
	remedy  Remedy
}

// phrase has the words for a test that is true or false, and for needing it to be the opposite.
type phrase struct{ ifTrue, ifFalse, needFalse, needTrue string }

var phrases = map[string]phrase{
	operators.Less:          {"is under", "is at least", "must be at least", "must be under"},
	operators.LessEquals:    {"is at most", "is over", "must be over", "may be at most"},
	operators.Greater:       {"is over", "is at most", "may be at most", "must be over"},
	operators.GreaterEquals: {"is at least", "is under", "must be under", "must be at least"},
	operators.Equals:        {"is", "is not", "must not be", "must be"},
	operators.NotEquals:     {"is not", "is", "must be", "must not be"},
	operators.In:            {ifTrue: "is in", ifFalse: "is not in"},
	"contains":              {ifTrue: "contains", ifFalse: "does not contain"},
	"endsWith":              {ifTrue: "ends with", ifFalse: "does not end with"},
	"glob":                  {ifTrue: "matches", ifFalse: "does not match"},
	"matches":               {ifTrue: "matches", ifFalse: "does not match"},
	"startsWith":            {ifTrue: "starts with", ifFalse: "does not start with"},
	"within":                {ifTrue: "is within", ifFalse: "is not within"},
}

// ofTimes turns the words for an order of numbers into those for an order of times.
var ofTimes = strings.NewReplacer("under", "before", "over", "after", "at most", "no later than", "at least",
	"no earlier than")

// mirrored has, for each test that has one, the test that means the same with its operands swapped.
var mirrored = map[string]string{
	operators.Less: operators.Greater, operators.LessEquals: operators.GreaterEquals,
	operators.Greater: operators.Less, operators.GreaterEquals: operators.LessEquals,
	operators.Equals: operators.Equals, operators.NotEquals: operators.NotEquals,
}

func either(got bool, ifTrue, ifFalse string) string {
	if got {
		return ifTrue
	}
	return ifFalse
}

// ofEvery returns the words for a test that gave the same answer for every item of a list.
func (p phrase) ofEvery(got bool) string {
	fact := either(got, p.ifTrue, p.ifFalse)
	return fact + either(strings.Contains(fact, " not"), " any of", " each of")
}

// explainTest words a part that has no smaller condition in it.
func (f frame) explainTest(e ast.Expr, got bool) []clause {
	function, operands := testOf(e)
	var c clause
	switch root, steps := chain(e); {
	case e.AsSelect().IsTestOnly():
		c = clause{subject: f.operandOf(e), fact: either(got, "is given", "is missing")}
	case root.Kind() == ast.IdentKind || len(steps) > 0, function == "orValue":
		c = clause{subject: f.evaluated(e)}
	case function == "hasValue":
		c = clause{subject: f.operandOf(operands[0]), fact: either(got, "is given", "is missing")}
	case function == "validIban":
		c = clause{subject: f.evaluated(operands[0]), fact: either(got, "is a valid IBAN", "is not a valid IBAN")}
	case function == "disposable":
		c = clause{
			subject: f.evaluated(operands[0]),
			fact:    either(got, "holds none of the user's work", "may hold the user's work"),
		}
	case function == "trusted":
		c = f.explainTrusted(operands, got)
	case function == "marked":
		c = f.explainMarked(operands, got)
	case phrases[function] != phrase{} && len(operands) == 2:
		c = f.explainComparison(function, operands[0], operands[1], got)
	default:
		return nil
	}
	if c.subject.name == "" && c.subject.shown() == "" {
		return nil
	}
	return []clause{c}
}

// explainTrusted shows no value, since the gate adds those that are in doubt, with where they came from.
func (f frame) explainTrusted(operands []ast.Expr, got bool) clause {
	source := "a trusted source"
	if len(operands) == 2 {
		source = f.evaluated(operands[1]).asOther(true)
	}
	if source == `"user"` {
		source = "the user"
	}
	subject := f.operandOf(operands[0])
	subject.name, subject.isItem = subject.path(), false
	return clause{subject: subject, fact: either(got, "came from ", "did not come from ") + source}
}

func (f frame) explainMarked(operands []ast.Expr, got bool) clause {
	c := clause{
		subject: operand{name: "the mark " + f.evaluated(operands[0]).asOther(true)},
		fact:    either(got, "is set", "is not set"),
	}
	if len(operands) == 2 {
		c.fact, c.other = c.fact+" for", new(f.evaluated(operands[1]))
	}
	return c
}

// explainComparison words a test of two values. Where their order is free, the one that the call chose comes first.
func (f frame) explainComparison(function string, left, right ast.Expr, got bool) clause {
	subject, other := f.evaluated(left), f.operandOf(right)
	isLookup := function == operators.In && other.name != ""
	if !isLookup {
		other = f.evaluated(right)
	}
	isBackwards := subject.from == 0 && other.from != 0 || subject.from != fromCall && other.from == fromCall
	if isBackwards && mirrored[function] != "" {
		function, subject, other = mirrored[function], other, subject
	}
	words := phrases[function]
	c := clause{subject: subject, other: &other}
	c.fact, c.need = either(got, words.ifTrue, words.ifFalse), either(got, words.needFalse, words.needTrue)
	switch {
	case function == "matches" && len(other.shown()) > maxShownPattern:
		other.name = cmp.Or(strings.Replace(other.path(), "a value", "a pattern", 1), "the rule's pattern")
		other.value, other.isItem = nil, false
	case function == operators.In && subject.shown() != "":
		c.remedy = other.remedy(either(got, "take "+subject.shown()+" out of ", "add "+subject.shown()+" to ") +
			other.title())
	case subject.value.Type() == types.TimestampType:
		c.fact, c.need = ofTimes.Replace(c.fact), ofTimes.Replace(c.need)
	case slices.Contains([]string{"may be at most", "must be at least"}, c.need) && subject.shown() != "":
		c.remedy = other.remedy("write " + subject.shown() + " in place of " + other.shown())
	}
	return c
}

// sum puts clauses together. It leaves out those about an item of one of the policy's own lists, if there are others.
func (s *causeSearch) sum(clauses []clause) *Cause {
	if clauses == nil {
		return nil
	}
	cause := new(Cause)
	for _, c := range clauses { // the last alternative of a rule tends to be its general case
		cause.Remedy = cmp.Or(c.remedy, cause.Remedy)
	}
	isOfPolicy := func(c clause) bool { return c.subject.isItem && c.subject.from == 0 }
	if rest := slices.DeleteFunc(slices.Clone(clauses), isOfPolicy); len(rest) > 0 {
		clauses = rest
	}
	clauses = clauses[:min(len(clauses), maxClauses)]
	cause.Text, cause.WithoutFacts = s.sentence(clauses, false), s.sentence(clauses, true)
	cause.Value = clauses[0].subject.shown()
	return cause
}

// sentence writes clauses out, and names a subject once for all those in a row that share it.
func (s *causeSearch) sentence(clauses []clause, hidesFacts bool) string {
	var parts []string
	var last string
	for _, c := range clauses {
		subject, hasValue := c.subject.asSubject(hidesFacts)
		var other string
		if c.other != nil {
			compared := *c.other
			if hidesFacts && c.subject.from&fromFacts != 0 && compared.isItem {
				// The item that matched would give the fact away.
				compared.value = nil
			}
			other = " " + compared.asOther(hidesFacts)
		}
		isPlainValue := hasValue && c.fact == "is" && c.other.name == ""
		switch {
		case c.fact == "" && !hasValue:
			parts = append(parts, subject+" does not fit")
		case c.fact == "", isPlainValue && s.isPartial:
			parts = append(parts, subject)
		case subject == last:
			parts = append(parts, c.fact+other)
		case !hasValue:
			parts = append(parts, subject+" "+c.fact+other)
		case c.need == "" || s.isPartial:
			parts = append(parts, subject+", which "+c.fact+other)
		default:
			parts = append(parts, subject+either(c.subject.isItem, ", which ", ", and ")+c.need+other)
		}
		last = subject
	}
	return strings.Join(parts, ", and ")
}

func (t operand) shownUnless(hidesFacts bool) string {
	if hidesFacts && t.from&fromFacts != 0 {
		return ""
	}
	return t.shown()
}

// asSubject returns an operand at the start of a clause, and whether that already says what its value is.
func (t operand) asSubject(hidesFacts bool) (words string, hasValue bool) {
	value := t.shownUnless(hidesFacts)
	switch {
	case value == "" && t.isItem:
		return "an item of " + t.title(), false
	case value == "":
		return t.name, false
	case t.name == "", t.isItem && t.isDerived:
		return value, false
	}
	return t.name + either(t.isItem, " has ", " is ") + value, true
}

// asOther returns an operand at the end of a clause.
func (t operand) asOther(hidesFacts bool) string {
	value := t.shownUnless(hidesFacts)
	switch {
	case value == "" && t.isItem:
		return "an item of " + t.title()
	case value == "":
		return cmp.Or(t.name, "the rule's values")
	case t.name == "", t.isItem && t.isDerived:
		return value
	case t.isItem:
		return value + " (from " + t.name + ")"
	}
	return t.name + " (" + value + ")"
}
