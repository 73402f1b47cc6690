package limit

import (
	"math/big"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Peek returns the total of the charge's counter inside the window, and changes nothing. Unlike Load it merges no
// other counter of the same key, so the total may be too low.
func (ch Charge) Peek(r store.Reader) (*big.Rat, error) {
	if err := ch.loadCounter(r); err != nil {
		return nil, err
	}
	_, err := ch.counter.slide(r, ch.key.Counter, r.Now())
	return ch.counter.Total.rat(), err
}
