package gate

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/spelling"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// measure evaluates a limit's expressions. The counter is read at commit.
func (c *call) measure(l *policy.Limit) {
	amount, most := big.NewRat(1, 1), new(big.Rat)
	per, culprit, err := keyParts(l.Per, &c.scope)
	for i := 0; err == nil && i < len(per); i++ {
		if holdsSession(per[i], c.inputs.SessionID()) {
			culprit, err = l.Per[i], errors.New("its `per` has `session`, which changes with each prompt; "+
				"the policy must say session.id")
		}
	}
	if err == nil && l.Sum != nil {
		culprit = l.Sum
		amount, err = c.amountOf(l.Sum)
	}
	if err == nil {
		culprit = l.Max
		most, err = l.Max.Number(&c.scope)
	}
	if err != nil {
		c.cannotCheck(&l.Check, culprit, err)
		return
	}
	c.charges = append(c.charges, c.gate.limits.NewCharge(l, per, amount, most))
}

// amountOf returns a sum just as it will be stored.
func (c *call) amountOf(sum *expr.Expr) (*big.Rat, error) {
	amount, err := sum.Number(&c.scope)
	if err != nil {
		return nil, err
	}
	text, sizes := number.Format(amount), c.policy.Sizes
	if amount.Sign() < 0 {
		return nil, errors.New("the amount is negative, which would make room under the limit")
	}
	// Its digits would stay in the counter's total for good.
	if digits, exponent := number.Size(text); digits+exponent > sizes.Digits+sizes.Exponent+100 {
		return nil, errors.New("the amount has too many digits (sizes.digits, sizes.exponent)")
	}
	return number.Parse(text)
}

func (c *call) checkLimits(tx store.Tx) error {
	for _, ch := range c.charges {
		if err := c.checkLimit(tx, ch); err != nil {
			return err
		}
	}
	return nil
}

// checkLimit objects if the charge does not fit.
func (c *call) checkLimit(tx store.Tx, ch *limit.Charge) error {
	total, err := ch.Load(tx, c.taggedKey(ch, c.tags))
	if err != nil {
		return err
	}
	l := ch.Limit
	excess := excessOf(ch, total)
	if excess.Sign() <= 0 {
		c.pass(&l.Check)
		return nil
	}
	o := objection{
		verdict: l.Else, reason: event.LimitExceeded, check: &l.Check, message: messageOf(&l.Check, "limit"),
		rationale: c.overBy(ch, total),
	}
	if l.Else == event.Deny && l.Window > 0 && excess.Cmp(total) <= 0 {
		o.charge, o.excess = ch, excess
	}
	c.object(o)
	return nil
}

// excessOf returns how far a charge would take its counter's total past the limit.
func excessOf(ch *limit.Charge, total *big.Rat) *big.Rat {
	excess := new(big.Rat).Add(total, ch.Amount)
	return excess.Sub(excess, ch.Max)
}

// overBy says why a charge does not fit.
func (c *call) overBy(ch *limit.Charge, total *big.Rat) string {
	most := number.Format(ch.Max)
	if ch.Limit.Max.MayReadSecret(&c.scope) {
		most = "[redacted]"
	}
	return fmt.Sprintf("%s + %s is over %s", number.Format(total), number.Format(ch.Amount), most)
}

// adviseRetry adds when to try again to the objections of limits. That takes a read for each charge over the limit.
func (c *call) adviseRetry(tx store.Tx) (err error) {
	for i := range c.objections {
		o := &c.objections[i]
		if o.charge == nil {
			continue
		}
		if o.retryAfter, err = o.charge.WaitFor(tx, o.excess); err != nil {
			return err
		}
		o.message += " Try again in " + hint.Duration(o.retryAfter) + "."
	}
	return nil
}

func (c *call) chargeKeys() (keys []limit.ChargeKey) {
	for _, ch := range c.charges {
		keys = append(keys, ch.Key())
	}
	return keys
}

// releasable returns the charges that a failure gives back. A call with a
// permit has none, since the permit can still be used.
func (c *call) releasable() (keys []limit.ChargeKey) {
	for _, ch := range c.charges {
		if ch.Limit.ReleaseOnError && c.tool.Permit == nil {
			keys = append(keys, ch.Key())
		}
	}
	return keys
}

// holdsSession reports whether a value is, or has in it, the variable `session` as a whole.
func holdsSession(value any, id string) bool {
	inner, _ := value.([]any)
	if members, isMap := value.(map[string]any); isMap {
		if _, hasPrompt := members["prompt"]; hasPrompt && members["id"] == id {
			return true
		}
		inner = slices.Collect(maps.Values(members))
	}
	return slices.ContainsFunc(inner, func(item any) bool { return holdsSession(item, id) })
}

// maskedDigests returns a digest of each argument that masking changes, by its name.
func maskedDigests(args map[string]any, masked []byte) (digests map[string]string) {
	value, _ := strictjson.Checked.Parse(masked) // masking keeps JSON valid
	shown, _ := value.(map[string]any)
	for name, kept := range shown {
		if exact, isArgument := args[name]; isArgument && strictjson.Digest(exact) != strictjson.Digest(kept) {
			lazymap.Set(&digests, name, strictjson.Digest(spelling.Fold(exact)))
		}
	}
	return digests
}

// maskedPart is a part of a limit's key that is a masked argument, or else all of the arguments.
type maskedPart struct {
	index    int
	argument string
	isAll    bool
}

// findMaskedParts notes which parts of the charges' keys the call's record will not show.
func (c *call) findMaskedParts() {
	if len(c.maskedDigests) == 0 || len(c.charges) == 0 {
		return
	}
	byDigest := map[string]maskedPart{strictjson.Digest(c.scope.Args): {isAll: true}}
	for name := range c.maskedDigests {
		byDigest[strictjson.Digest(c.scope.Args[name])] = maskedPart{argument: name}
	}
	for _, ch := range c.charges {
		for i, value := range ch.Per {
			if part, isMasked := byDigest[strictjson.Digest(value)]; isMasked {
				part.index = i
				lazymap.Set(&c.maskedParts, ch, append(c.maskedParts[ch], part))
			}
		}
	}
}

// taggedKey returns a charge's key as it comes out of this call's record, where tags stand for the masked arguments.
// It returns nil if the key has none of those.
func (c *call) taggedKey(ch *limit.Charge, tags map[string]string) []any {
	if c.maskedParts[ch] == nil {
		return nil
	}
	key, tagged := slices.Clone(ch.Per), ledger.WithTags(c.scope.Args, tags)
	for _, part := range c.maskedParts[ch] {
		key[part.index] = tagged[part.argument]
		if part.isAll {
			key[part.index] = tagged
		}
	}
	return key
}
