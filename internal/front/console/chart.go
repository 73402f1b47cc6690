package console

import (
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
)

// The chart has this many bars. Each is 10 units wide, and up to 100 tall.
const chartBars = 48

var barLengths = []time.Duration{
	10 * time.Millisecond, 50 * time.Millisecond, 200 * time.Millisecond,
	time.Second, 2 * time.Second, 5 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour,
}

type point struct {
	time    time.Time
	verdict event.Verdict
}

type chart struct {
	From, To time.Time
	Each     time.Duration
	Peak     int
	Blocks   []block
}

// block is one verdict's part of a bar.
type block struct {
	X, Count  int
	Y, Height float64
	Verdict   event.Verdict
}

func newChart(points []point) (c chart) {
	points = slices.DeleteFunc(points, func(p point) bool { return p.verdict == "" })
	if len(points) == 0 {
		return c
	}
	byTime := func(a, b point) int { return a.time.Compare(b.time) }
	last := slices.MaxFunc(points, byTime).time
	least := last.Sub(slices.MinFunc(points, byTime).time) / (chartBars - 1)
	c.Each = least.Truncate(24*time.Hour) + 24*time.Hour
	if i := slices.IndexFunc(barLengths, func(d time.Duration) bool { return d > least }); i >= 0 {
		c.Each = barLengths[i]
	}
	c.To = last.Truncate(c.Each).Add(c.Each)
	c.From = c.To.Add(-chartBars * c.Each)

	stack := []event.Verdict{event.Allow, event.Ask, event.Deny}
	var counts [chartBars][3]int
	for _, p := range points {
		bar := &counts[min(max(p.time.Sub(c.From)/c.Each, 0), chartBars-1)]
		bar[max(slices.Index(stack, p.verdict), 0)]++
		c.Peak = max(c.Peak, bar[0]+bar[1]+bar[2])
	}
	for i, bar := range counts {
		y := 100.0
		for j, n := range bar {
			if height := 100 * float64(n) / float64(c.Peak); n > 0 {
				y -= height
				c.Blocks = append(c.Blocks, block{i*10 + 1, n, y, height, stack[j]})
			}
		}
	}
	return c
}
