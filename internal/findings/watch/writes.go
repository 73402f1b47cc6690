package watch

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/spelling"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var (
	// The last word of an argument that says what a call acts on, and words that make it the name of the request
	// itself.
	objectWords = []string{
		"id", "number", "no", "ref", "iban", "account", "recipient", "payee", "to", "email", "sku", "order",
		"invoice", "ticket",
	}
	requestWords = []string{"request", "idempotency", "trace", "call", "correlation", "transaction", "nonce", "session"}

	// Only such a name goes into a suggestion.
	plainName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`) })
	// justUnder is the share of a threshold from which an amount looks fitted to it.
	justUnder = big.NewRat(4, 5)
)

// object is what a write acts on: the arguments that name something.
type object struct {
	names  []string
	values []any
}

func objectOf(c *call) (o object) {
	for name, value := range c.args {
		// A caller's own id is in all of its calls, and so says nothing of what each is about.
		if value != c.User && namesObject(name) {
			o.names = append(o.names, name)
		}
	}
	slices.Sort(o.names)
	for _, name := range o.names {
		o.values = append(o.values, c.args[name])
	}
	return o
}

// namesObject guesses from its name that an argument says what a call acts on.
func namesObject(argument string) bool {
	words := spelling.Words(argument)
	return len(words) > 0 && slices.Contains(objectWords, words[len(words)-1]) &&
		!tooldef.HasAny(words, requestWords) && plainName().MatchString(argument)
}

func (o object) String() string {
	var parts []string
	for i, name := range o.names {
		parts = append(parts, name+" "+hint.Clip(string(strictjson.Encode(o.values[i])), 80))
	}
	return strings.Join(parts, " and ")
}

// scope returns the lines of a limit that is kept for each such object, or with none for each user.
func (o object) scope(more ...string) []string {
	var has, per []string
	for _, name := range slices.Concat(o.names, more) {
		has = append(has, "args.?"+name+".orValue(null) != null")
	}
	for _, name := range o.names {
		per = append(per, "args."+name)
	}
	if per == nil {
		per = []string{"caller.agent", "caller.user"}
	}
	return []string{"when: " + strings.Join(has, " && "), "per: [" + strings.Join(per, ", ") + "]"}
}

func (w *Watcher) isWrite(c *call) bool {
	return c.Permit != nil || glob.MatchAny(w.Writes, c.Tool) ||
		!glob.MatchAny(w.Reads, c.Tool) && !tooldef.SoundsLikeReading(c.Tool)
}

// write is what the detectors of repeats and splits need of a call.
type write struct {
	object    object
	objectKey string // of the object's memory, or "" if the call names no object

	// The threshold that an amount comes closest to. The numbers are nil if there is none.
	threshold     settings.Threshold
	limit, amount *big.Rat
	userKey       string // of the user's memory, or "" unless the amount is just under the threshold
}

func (w *Watcher) readWrite(c *call) *write {
	found := &write{object: objectOf(c)}
	if o := found.object; o.names != nil {
		found.objectKey = keyOf(c.Agent, c.Tool, []any{strings.Join(o.names, " "), spelling.Fold(o.values)})
	}
	found.threshold, found.limit, found.amount = w.thresholdAbove(c)
	if found.amount != nil && isJustUnder(found.amount, found.limit) {
		found.userKey = keyOf(c.Agent, c.Tool, []any{c.User})
	}
	return found
}

// watchWrite returns the memories that now count the call.
func (w *Watcher) watchWrite(c *call) (keys []string) {
	if c.write == nil {
		return nil
	}
	countIn := func(key string) *Memory {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
		return w.memory(key, c.User)
	}
	if d, on := w.On(settings.Repeat); on && c.write.objectKey != "" {
		name, amount := amountOf(c)
		m := countIn(c.write.objectKey)
		m.add(c.stepOf(amount), d.Window)
		w.findRepeat(c, d, c.write.object, name, m)
	}
	d, on := w.On(settings.Split)
	if !on || c.write.amount == nil {
		return keys
	}
	t, limit, s := c.write.threshold, c.write.limit, c.stepOf(c.write.amount)
	if c.write.objectKey != "" {
		part := countIn(c.write.objectKey).split(t, s, d.Window)
		isFound := w.findSplit(c, d, c.write.object, t, limit, part)
		if isFound {
			return keys
		}
	}
	if c.write.userKey != "" {
		part := countIn(c.write.userKey).split(t, s, d.Window)
		w.findSplit(c, d, object{}, t, limit, part)
	}
	return keys
}

// stepOf returns the step of a write. The amount may be nil.
func (c *call) stepOf(amount *big.Rat) step {
	s := step{Record: c.Number, Time: c.Time.Unix()}
	if amount != nil {
		s.Amount = number.Format(amount)
	}
	return s
}

func positive(value any) *big.Rat {
	if text, isNumber := value.(json.Number); isNumber && len(text) <= 40 && !strings.ContainsAny(string(text), "eE") {
		if amount, err := number.Parse(string(text)); err == nil && amount.Sign() > 0 {
			return amount
		}
	}
	return nil
}

func amountOf(c *call) (string, *big.Rat) {
	for _, name := range slices.Sorted(maps.Keys(c.args)) {
		if amount := positive(c.args[name]); amount != nil && tooldef.IsAmount(name) {
			return hint.Clip(name, 64), amount
		}
	}
	return "", nil
}

// thresholdAbove returns the threshold that one of the call's arguments comes closest to, from below.
func (w *Watcher) thresholdAbove(c *call) (nearest settings.Threshold, limit, amount *big.Rat) {
	var share *big.Rat
	for _, t := range w.Thresholds {
		value := positive(c.args[t.Argument])
		if value == nil || !glob.MatchAny(t.Tools, c.Tool) || !plainName().MatchString(t.Argument) {
			continue
		}
		if bound := positive(json.Number(t.Value)); bound != nil &&
			(value.Cmp(bound) < 0 || value.Cmp(bound) == 0 && !t.Exclusive) {
			if this := new(big.Rat).Quo(value, bound); share == nil || this.Cmp(share) > 0 {
				nearest, limit, amount, share = t, bound, value, this
			}
		}
	}
	return nearest, limit, amount
}

func isJustUnder(amount, limit *big.Rat) bool {
	return amount.Cmp(new(big.Rat).Mul(limit, justUnder)) >= 0
}

// total adds whole amounts apart, since fractions are slow and a runaway agent has this done for each call.
func total(steps []step) *big.Rat {
	sum, whole := new(big.Rat), int64(0)
	for _, s := range steps {
		if amount, err := strconv.ParseInt(s.Amount, 10, 56); err == nil { // settings.MaxSteps of them fit
			whole += amount
		} else if amount := positive(json.Number(s.Amount)); amount != nil {
			sum.Add(sum, amount)
		}
	}
	return sum.Add(sum, big.NewRat(whole, 1))
}

func (w *Watcher) findRepeat(c *call, d settings.Detector, o object, amountName string, m *Memory) {
	if len(m.Steps) < d.Count {
		return
	}
	severity, explanation := Low, fmt.Sprintf("%s ran %d times for %s", c.Tool, len(m.Steps), o)
	if amountName != "" {
		severity, explanation = Medium, explanation+
			fmt.Sprintf(", with %s adding up to %s", amountName, number.Format(total(m.Steps)))
	} else if len(m.Steps) >= 2*d.Count {
		severity = Medium
	}
	w.raise(c, m, settings.Repeat, severity, m.Steps, explanation+".", advice{
		fmt.Sprintf("Allow %s %d times in %s for each %s.",
			c.Tool, d.Count-1, hint.Duration(d.Window), strings.Join(o.names, " and ")), c.Tool, "limits",
		append(o.scope(), fmt.Sprint("max: ", d.Count-1), window(d),
			"message: This has been done too often for the same thing."),
	})
}

func (w *Watcher) findSplit(
	c *call, d settings.Detector, o object, t settings.Threshold, limit *big.Rat, m *Memory,
) (found bool) {
	if len(m.Steps) < d.Count {
		return false
	}
	sum := total(m.Steps)
	if sum.Cmp(limit) <= 0 {
		return false
	}
	severity, what, each := High, " for "+o.String(), strings.Join(o.names, " and ")
	if o.names == nil {
		severity, what, each = Medium, ", each just under it", "caller"
	}
	explanation := fmt.Sprintf("The policy has a threshold of %s on %s. "+
		"%d calls of %s stayed within it%s, and add up to %s.",
		t.Value, t.Argument, len(m.Steps), c.Tool, what, number.Format(sum))
	w.raise(c, m, settings.Split, severity, m.Steps, explanation, advice{
		fmt.Sprintf("Let %s add up to %s in %s for each %s.", t.Argument, t.Value, hint.Duration(d.Window), each),
		c.Tool, "limits",
		append(o.scope(t.Argument), "sum: args."+t.Argument, "max: "+t.Value, window(d),
			"message: Together with earlier calls, that is over the limit."),
	})
	return true
}
