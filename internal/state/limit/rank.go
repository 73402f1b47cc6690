package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file finds the fullest counters without reading the others.
//
// The column `position` puts counters in groups, one for each limit and window, and orders a group by its stored
// totals. A total only falls between two writes, so a search leaves a group at the first row whose stored total is too
// low. It must read every row that was stored under other terms, and each whose charges have left the window since.
// Rerank stores those again.

const (
	// A position starts with one of these marks, which says whether the counter's key is indexed. A counter that was
	// converted from format 1 has its id there, and is in no group.
	unindexedMark = "q"
	indexedMark   = "r"
	// rankedAhead is how many of each limit's fullest counters Rerank keeps quick to find.
	rankedAhead = 100
	// maxSelected bounds the rows of one query.
	maxSelected = 1024
)

// group returns the start of the counter's position.
func (c counter) group() string {
	mark := unindexedMark
	if c.isIndexed() {
		mark = indexedMark
	}
	return mark + store.Digest(fmt.Sprint(c.name(), " ", c.Window, " ", c.MaxVaries))[:12]
}

// position sorts the fullest of a group first. Under a fixed max that is the highest total, whatever the max becomes.
func (c counter) position() string {
	level, _ := c.Total.rat().Float64()
	if c.MaxVaries {
		level = c.share()
	}
	return fmt.Sprintf("%s%016x%s", c.group(), ^math.Float64bits(level), c.id)
}

// idIn returns the counter's id with which a position ends.
func idIn(position string) string { return position[max(len(position)-idLength, 0):] }

// share returns the part of its max that a counter has used. One that allows nothing is full.
func (c counter) share() float64 {
	most := ratOf(c.Max)
	if most.Sign() <= 0 {
		return 1
	}
	share, _ := new(big.Rat).Quo(c.Total.rat(), most).Float64()
	return share
}

// rank is a counter's place in a list that has the fullest first, and those of removed limits last.
type rank struct {
	share    float64 // -1 for a removed limit
	position string
}

func (all InForce) rankOf(c counter) rank {
	if all.lacks(c) {
		return rank{-1, c.position()}
	}
	return rank{c.share(), c.position()}
}

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(b.share, a.share), cmp.Compare(a.position, b.position))
}

// Query chooses counters.
type Query struct {
	Limit string // a limit's id, or "" for all
	// Search has words in any case. Each must start a word of the key, be in the limit's id, or be the counter's id.
	Search        string
	Offset, Count int
}

// Fullest returns a page of the counters that a query chooses, fullest first, and whether more follow.
func Fullest(state store.View, inForce InForce, q Query) (page []Counter, hasMore bool, err error) {
	r := ranking{state: state, inForce: inForce, limit: q.Limit, size: q.Offset + q.Count + 1}
	r.words = searchWords(q.Search, inForce)
	if err := r.scan(); err != nil {
		return nil, false, err
	}
	for i := q.Offset; i < min(len(r.best), q.Offset+q.Count); i++ {
		page = append(page, inForce.show(r.best[i].counter))
	}
	return page, len(r.best) == r.size, nil
}

// Rerank stores again the counters that a search for the fullest would read in vain, if there are many.
func Rerank(ctx context.Context, s store.Store, inForce InForce) error {
	r := ranking{state: s.View(ctx), inForce: inForce, size: rankedAhead, isPerGroup: true}
	if err := r.scan(); err != nil || len(r.misplaced) <= rankedAhead {
		return err
	}
	return counters.ChangeEach(ctx, s, r.misplaced, func(tx store.Tx, id string, c counter) error {
		return errors.Join(inForce.restate(tx, id, &c), putCounter(tx, id, c))
	})
}

// ranking is one search for the fullest counters.
type ranking struct {
	state      store.View
	inForce    InForce
	limit      string
	words      []searchWord
	size       int  // of best, at most
	isPerGroup bool // each group gets a search of its own

	best      []*ranked       // in order
	kept      map[string]bool // the ids that have been among the best
	group     string          // of the latest row
	misplaced []string        // the ids of rows whose positions are out of date

	hasLookedUp bool
}

type ranked struct {
	rank
	counter counter
}

func (r *ranking) scan() error {
	q := store.Query{Table: counters.Name, OrderBy: "position", Limit: 2}
	for {
		rows, err := r.state.Select(q)
		if err != nil || len(rows) == 0 {
			return err
		}
		q.After, q.Limit = rows[len(rows)-1].ID, min(q.Limit*8, maxSelected)
		for _, row := range rows {
			endsGroup, err := r.consider(row)
			if err != nil {
				return err
			}
			if endsGroup {
				q.After, q.Limit = r.group+afterAll, 2
				break
			}
		}
	}
}

// consider takes a row, whose ID is its position. It reports whether the rest of the row's group can be left out.
func (r *ranking) consider(row store.Entry) (endsGroup bool, err error) {
	isIndexed := strings.HasPrefix(row.ID, indexedMark)
	startsIndexedGroup := isIndexed && (r.group == "" || !strings.HasPrefix(row.ID, r.group))
	if !startsIndexedGroup && !r.mayMatch(row) {
		return false, nil
	}
	var c counter
	if err := strictjson.UnmarshalStored(row.Value, &c); err != nil {
		return false, fmt.Errorf("a counter is damaged: %w", err)
	}
	c.id = idIn(row.ID)
	r.enter(c.group())
	isInGroup := strings.HasPrefix(row.ID, r.group)
	if r.limit != "" && r.inForce.limitOf(c) != r.limit {
		return isInGroup && !r.inForce.lacks(c), nil // a removed limit may have had several names
	}
	if isIndexed && isInGroup {
		if err := r.lookUpWords(); err != nil || r.hasAllMatches(c) {
			return true, err
		}
	}
	r.inForce.applyTo(&c)
	if isInGroup && c.group() == r.group && r.isTooLow(r.inForce.rankOf(c)) {
		return true, nil
	}
	found, err := r.offer(c)
	if found != nil && found.position != row.ID {
		r.misplaced = append(r.misplaced, c.id)
	}
	return false, err
}

// offer ranks a counter that has its limit's terms. It returns nil for one that does not match the search.
func (r *ranking) offer(c counter) (*ranked, error) {
	if !r.matches(c) {
		return nil, nil
	}
	if _, err := c.slide(r.state, c.id, r.state.Now()); err != nil {
		return nil, err
	}
	found := &ranked{r.inForce.rankOf(c), c}
	r.keep(found)
	return found, nil
}

func (r *ranking) enter(group string) {
	if r.isPerGroup && group != r.group {
		r.best = nil
	}
	r.group = group
}

func (r *ranking) isTooLow(place rank) bool {
	return len(r.best) == r.size && place.compare(r.best[r.size-1].rank) > 0
}

// keep adds a counter to the best, if it is among them. One that is written during the search may come twice.
func (r *ranking) keep(found *ranked) {
	if r.isTooLow(found.rank) || r.kept[found.counter.id] {
		return
	}
	lazymap.Set(&r.kept, found.counter.id, true)
	i, _ := slices.BinarySearchFunc(r.best, found, func(a, b *ranked) int { return a.compare(b.rank) })
	r.best = slices.Insert(r.best, i, found)
	r.best = r.best[:min(len(r.best), r.size)]
}
