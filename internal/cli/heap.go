package cli

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/event"
)

const (
	// largeEvent is the size from which an event's garbage matters more than the time to collect it.
	largeEvent = 256 << 10
	// denseValue is the mean size of a value, below which an event's parsed form is much larger than its text.
	denseValue = 32
	// hugeEvent is the size from which its parsed form is collected at once, so that its answer can use that memory.
	hugeEvent = 1 << 20
	// tightGCPercent is how far the heap may grow between collections while a large event is decided.
	tightGCPercent = 25
)

// How far the heap of serve or mcp may grow between collections. One of a few megabytes would be collected constantly,
// so it spends memory on speed. One that holds many sessions would triple.
const (
	largeHeap        = 32 << 20
	smallHeapPercent = 200
	largeHeapPercent = 75
)

// startAdaptingCollection is for a process that decides many events. GOGC overrides it.
var startAdaptingCollection = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adaptCollection()
	}
})

// adaptCollection sets the collector to suit the memory that is in use, now and after each collection.
func adaptCollection() {
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(inUse)
	percent := smallHeapPercent
	if inUse[0].Value.Uint64()+inUse[1].Value.Uint64() > largeHeap {
		percent = largeHeapPercent
	}
	largeEvents.Lock()
	defer largeEvents.Unlock()
	if largeEvents.open == 0 && largeEvents.usualPercent != percent { // setting it stops the world
		debug.SetGCPercent(percent)
	}
	largeEvents.usualPercent = percent
	runtime.AddCleanup(new(*byte), func(struct{}) { adaptCollection() }, struct{}{})
}

// observer is a gate's Config.Observe.
type observer = func(context.Context, *event.Event) func(*event.Decision)

// largeEvents counts those that are being decided. The collector's setting belongs to the process, and so does this.
var largeEvents struct {
	sync.Mutex
	open         int
	usualPercent int
}

// collectingEagerly returns an observer that calls next, which may be nil, and has garbage collected sooner while a
// large event of small values is decided. Otherwise it would double or triple what the event takes. Other events are
// left alone, since every collection slows the process's other calls. GOGC overrides this.
func collectingEagerly(next observer) observer {
	if os.Getenv("GOGC") != "" {
		return next
	}
	if next == nil {
		next = func(context.Context, *event.Event) func(*event.Decision) { return func(*event.Decision) {} }
	}
	return func(ctx context.Context, e *event.Event) func(*event.Decision) {
		done := next(ctx, e)
		size := len(e.Arguments) + len(e.Result) + len(e.Text) + len(e.Tools)
		if size < largeEvent || commas(e) < size/denseValue {
			return done
		}
		beginLargeEvent()
		return func(d *event.Decision) {
			done(d)
			if size >= hugeEvent && d.ArgumentsValid {
				runtime.GC()
			}
			endLargeEvent()
		}
	}
}

// commas counts the commas in an event, as an estimate of its values.
func commas(e *event.Event) int {
	count := strings.Count(e.Text, ",")
	for _, part := range [][]byte{e.Arguments, e.Result, e.Tools} {
		count += bytes.Count(part, []byte(","))
	}
	return count
}

func beginLargeEvent() {
	largeEvents.Lock()
	defer largeEvents.Unlock()
	largeEvents.open++
	if largeEvents.open == 1 {
		largeEvents.usualPercent = debug.SetGCPercent(tightGCPercent)
	}
}

func endLargeEvent() {
	largeEvents.Lock()
	defer largeEvents.Unlock()
	largeEvents.open--
	if largeEvents.open == 0 {
		debug.SetGCPercent(largeEvents.usualPercent)
	}
}

// limitHeap has the collector keep the heap near what requests may hold, beside the policy and its facts. Otherwise
// garbage could triple it. GOMEMLIMIT overrides this.
func limitHeap(forRequests int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	debug.SetMemoryLimit(forRequests + 2*int64(stats.HeapAlloc)) // a reload holds two policies
}
