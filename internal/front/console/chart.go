package console

import (
	"net/url"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// The chart is this many units wide and tall, and has about this many bars at most.
const (
	chartWidth  = 480
	chartHeight = 100
	chartBars   = 48
)

// leastSize is the least width and height of a block, so that one denial among thousands shows.
const leastSize = 1.5

const day = 24 * time.Hour

var barLengths = []time.Duration{
	10 * time.Millisecond, 50 * time.Millisecond, 200 * time.Millisecond,
	time.Second, 2 * time.Second, 5 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 4 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// chart is the decisions of a period. It draws no time outside that, so its first and last bars may be narrower.
type chart struct {
	From, To time.Time
	Each     time.Duration
	Peak     int64
	Bars     []bar
	Archived float64 // the width of the first part, whose records the state no longer has
}

// bar is the decisions of one part of a chart's period.
type bar struct {
	period
	X, Width float64
	Link     string // to the same search in this part
	Blocks   []block
}

// block is one verdict's part of a bar.
type block struct {
	Verdict   event.Verdict
	Count     int64
	Y, Height float64
}

// verdictSet is the records that a search found with one verdict.
type verdictSet struct {
	verdict event.Verdict
	ledger.Set
}

// newChart counts the sets from one time to another. The time before known is marked as archived, and gets no bars.
func newChart(search *ledger.Search, sets []verdictSet, from, known, to time.Time, address *url.URL) (chart, error) {
	c := chart{From: from, To: to, Each: barLength(to.Sub(from))}
	if !known.Before(to) {
		c.Archived = chartWidth
		return c, nil
	}
	edges := []time.Time{latest(from, known)}
	for edge := edges[0].Truncate(c.Each).Add(c.Each); edge.Before(to); edge = edge.Add(c.Each) {
		edges = append(edges, edge)
	}
	edges = append(edges, to)
	parts, err := search.Periods(edges)
	if err != nil {
		return c, err
	}
	c.Archived = c.x(edges[0])
	for i, part := range parts {
		b := bar{period: period{Since: edges[i], Until: edges[i+1]}}
		b.Width = max(c.x(b.Until)-c.x(b.Since), leastSize)
		b.X = min(c.x(b.Since), chartWidth-b.Width)
		b.Link = b.link(address)
		var total int64
		for _, set := range sets {
			if n := set.CountIn(part); n > 0 {
				b.Blocks = append(b.Blocks, block{Verdict: set.verdict, Count: n})
				total += n
			}
		}
		if total > 0 {
			c.Bars = append(c.Bars, b)
			c.Peak = max(c.Peak, total)
		}
	}
	c.stackBlocks()
	return c, nil
}

// barLength returns the shortest round length that covers a time with chartBars bars.
func barLength(whole time.Duration) time.Duration {
	least := whole / chartBars
	if i := slices.IndexFunc(barLengths, func(d time.Duration) bool { return d >= least }); i >= 0 {
		return barLengths[i]
	}
	return least.Truncate(day) + day
}

func (c *chart) x(t time.Time) float64 {
	return chartWidth * float64(t.Sub(c.From)) / float64(c.To.Sub(c.From))
}

// stackBlocks gives each block its place.
func (c *chart) stackBlocks() {
	for _, b := range c.Bars {
		y := float64(chartHeight)
		for i := range b.Blocks {
			height := max(chartHeight*float64(b.Blocks[i].Count)/float64(c.Peak), leastSize)
			y -= height
			b.Blocks[i].Y, b.Blocks[i].Height = y, height
		}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
