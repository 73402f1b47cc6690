package expr

import (
	"fmt"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/tollbar/tollbar/internal/text/pattern"
)

// The limits on all the expressions of one event. Steps and memory are counted, so they give the same answer on any
// machine and in a replay. The time limit stops what the counts underrate.
const (
	maxSteps  = 20_000_000 // a step is about one comparison
	maxMemory = 128 << 20  // in the values that they have made and still hold
	maxTime   = 5 * time.Second
)

// stepsPerClockRead is how many steps pass between two looks at the clock.
const stepsPerClockRead = 64

const overLimitAdvice = "; send fewer or smaller values"

var (
	errSteps  = overLimit("the cost limit of %d steps", maxSteps)
	errMemory = overLimit("the memory limit of %d MiB", maxMemory>>20)
	errTime   = overLimit("the time limit of %v", maxTime)
)

func overLimit(limit string, value any) error {
	return interpreter.EvalCancelledError{
		Message: "the expressions of one event would pass " + fmt.Sprintf(limit, value) + overLimitAdvice,
	}
}

// Budget counts what the expressions of one event use. Its zero value is ready, and it is for one goroutine.
//
// Past a limit its methods panic, since || and exists() would pass over an error value and go on. Every later
// expression of the event then fails too.
type Budget struct {
	steps         int64
	nextClockRead int64 // in steps
	memory        int64
	kept          int64 // the part of memory that outlives the running expression
	elapsed       time.Duration
	since         time.Duration // the uptime at which the clock was last started
	err           error

	hasParsedSQL bool
	patterns     map[string]*pattern.Pattern // the computed ones that have been compiled
}

// run calls evaluate with the clock running, and returns the limit that has been passed, or else its error.
func (b *Budget) run(evaluate func() error) (err error) {
	if b.err != nil {
		return b.err
	}
	b.memory = b.kept
	b.startClock()
	defer func() {
		b.stopClock()
		if b.err != nil {
			_ = recover() // that of fail, unless CEL has caught it
			err = b.err
		}
	}()
	return evaluate()
}

var processStart = time.Now()

// uptime reads the monotonic clock. That takes half as long as time.Now, which reads the wall clock too.
func uptime() time.Duration { return time.Since(processStart) }

func (b *Budget) startClock() { b.since = uptime() }
func (b *Budget) stopClock()  { b.elapsed += uptime() - b.since }

// offClock calls wait, whose time does not count.
func (b *Budget) offClock(wait func()) {
	b.stopClock()
	defer b.startClock()
	wait()
}

// spend counts steps, before they are taken where their number is known.
func (b *Budget) spend(steps int64) {
	b.steps += steps
	if b.steps < b.nextClockRead && b.err == nil {
		return
	}
	b.nextClockRead = min(b.steps+stepsPerClockRead, maxSteps+1)
	switch {
	case b.err != nil:
		panic(b.err)
	case b.steps > maxSteps:
		b.fail(errSteps)
	case b.elapsed+uptime()-b.since > maxTime:
		b.fail(errTime)
	}
}

// chargeForError counts the wording of a result, if it is an error.
func (b *Budget) chargeForError(result ref.Val) {
	if failed, ok := result.(*types.Err); ok {
		b.spend(errorSteps + int64(len(failed.Error()))/8)
	}
}

// allocate counts the bytes of a new value, before it is made where its size is known.
func (b *Budget) allocate(bytes int64) {
	b.memory += bytes
	if b.memory > maxMemory {
		b.fail(errMemory)
	}
}

// transient returns the bytes in use that are not kept for the event.
func (b *Budget) transient() int64 { return b.memory - b.kept }

// release gives back what was made on the way to a result that can hold none of it. Before is what transient returned
// at the start.
func (b *Budget) release(before int64, result ref.Val) {
	switch result.(type) {
	case types.Bool, types.Int:
		b.memory = b.kept + before
	}
}

// keep calls compute, whose values stay in memory for the rest of the event.
func (b *Budget) keep(compute func()) {
	kept, before := b.kept, b.memory
	compute()
	b.kept = kept + b.memory - before
}

func (b *Budget) fail(err error) {
	b.err = err
	panic(err)
}

// stepsLeft returns how many steps may still be spent.
func (b *Budget) stepsLeft() int64 { return maxSteps - b.steps }
