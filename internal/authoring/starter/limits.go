package starter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// dailyCalls is how often one user may call a tool in a day before it asks. Ordinary use stays well below these.
var dailyCalls = map[classify.Harm]int{
	classify.Sends: 100, classify.Publishes: 20, classify.Pays: 20, classify.Deletes: 25,
}

// dailyAmount is what one user may pay with a tool in a day before it asks, in whole units of any currency.
const dailyAmount = 5000

// plainAmount is true of a number or a text that double() can read.
const plainAmount = `type(%s) in [int, double, string] && string(%[1]s).matches("^[0-9]{1,15}([.][0-9]{1,18})?$")`

func dailyCount(harm classify.Harm) string {
	return fmt.Sprintf("{name: daily, per: caller.user, max: %d, window: 1d, else: ask}", dailyCalls[harm])
}

// amountChecks returns the lines of a limit on an amount. If the amount can be text, those of a rule follow, which
// asks about text that is no plain number. None of them can fail to be evaluated, whatever the schema lets through.
func amountChecks(a *classify.Amount) []string {
	value, isGiven := access(a.Path)
	most := dailyAmount
	if a.InCents {
		most *= 100
	}
	when, sum := isGiven, fmt.Sprintf("max([%s, -%[1]s])", value)
	isPlain := fmt.Sprintf(plainAmount, value)
	if !a.IsNumber {
		when, sum = isGiven+" && "+isPlain, "double("+value+")"
	}
	lines := []string{
		"  - name: daily-amount",
		"    when: " + yamledit.SingleQuoted(when),
		"    sum: " + yamledit.SingleQuoted(sum),
		"    per: caller.user",
		"    max: " + strconv.Itoa(most),
		"    window: 1d",
		"    else: ask",
	}
	if a.IsNumber {
		return lines
	}
	return append(lines,
		"rules:",
		"  - name: plain-amount",
		"    when: "+yamledit.SingleQuoted(isGiven),
		"    require: "+yamledit.SingleQuoted(isPlain),
		"    else: ask",
	)
}

var (
	identifier = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// reserved are the words that CEL does not take for a field's name.
	reserved = []string{"in", "true", "false", "null"}
)

// access returns the expression that reads an argument, and one that is true if the call gives it.
func access(path []string) (value, isGiven string) {
	value = "args"
	var guards []string
	for i, key := range path {
		if i > 0 {
			guards = append(guards, fmt.Sprintf("type(%s) == map && %q in %[1]s", value, key))
		}
		if identifier().MatchString(key) && !slices.Contains(reserved, key) {
			value += "." + key
		} else {
			value += "[" + strconv.Quote(key) + "]"
		}
	}
	return value, strings.Join(append(guards, value+" != null"), " && ")
}
