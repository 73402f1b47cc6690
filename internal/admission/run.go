package admission

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"
)

// The working memory that a text needs, for each of its bytes, values and objects.
const (
	byteCost   = 10
	valueCost  = 64
	objectCost = 600
)

// Expect notes that the job will work on a JSON text. It counts what is inside strings too, since they may be parsed.
func Expect(ctx context.Context, data []byte) {
	j := jobOf(ctx)
	if j == nil {
		return
	}
	count := func(mark string) int64 { return int64(bytes.Count(data, []byte(mark))) }
	need := byteCost*int64(len(data)) + valueCost*(count(",")+count("[")) + objectCost*count("{")
	j.pool.mu.Lock()
	defer j.pool.mu.Unlock()
	j.release()
	j.need = capped(need, j.pool.limits.Working)
}

// Run waits until the job has a slot and its working memory, unless it has them already. It fails with a *Refusal,
// or when ctx ends.
func Run(ctx context.Context) error {
	j := jobOf(ctx)
	if j == nil {
		return nil
	}
	p := j.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if j.refusal != nil {
		return j.refusal
	}
	if j.hasSlot || j.owner == nil {
		return nil
	}
	if j.lacks() == "" {
		j.take()
		return nil
	}
	j.awaitTurn(ctx)
	if j.hasSlot {
		return nil
	}
	j.leaveQueue()
	if ctx.Err() != nil || j.owner == nil {
		return context.Cause(ctx)
	}
	return j.refuse(cmp.Or(j.lacks(), Slots))
}

// awaitTurn queues the job, and waits with the pool unlocked until it may compute, its time is up, or ctx ends.
func (j *job) awaitTurn(ctx context.Context) {
	p := j.pool
	if j.granted == nil {
		j.granted = make(chan struct{})
		at, _ := slices.BinarySearchFunc(p.queue, j.age, func(other *job, age int64) int {
			return cmp.Compare(other.age, age)
		})
		p.queue = slices.Insert(p.queue, at, j)
	}
	var timeUp <-chan time.Time
	if !j.isPatient {
		timeUp = time.After(p.limits.Queue - j.waited)
	}
	granted, began := j.granted, time.Now()
	p.mu.Unlock()
	select {
	case <-granted:
	case <-timeUp:
	case <-ctx.Done():
	}
	p.mu.Lock()
	j.waited += time.Since(began)
}

// Insist has the job wait for its turns as long as they take, for work that must end once it has had an effect.
func Insist(ctx context.Context) {
	j := jobOf(ctx)
	if j == nil {
		return
	}
	j.pool.mu.Lock()
	defer j.pool.mu.Unlock()
	j.isPatient = true
}

// Pause gives up the job's slot, before a wait. The job keeps its working memory.
func Pause(ctx context.Context) { pause(ctx) }

func pause(ctx context.Context) (hadSlot bool) {
	j := jobOf(ctx)
	if j == nil {
		return false
	}
	j.pool.mu.Lock()
	defer j.pool.mu.Unlock()
	if !j.hasSlot {
		return false
	}
	j.releaseSlot()
	j.pool.dispatch()
	return true
}

// Wait calls wait without the job's slot, and then takes the slot again.
func Wait(ctx context.Context, wait func() error) error {
	hadSlot := pause(ctx)
	if err := wait(); err != nil || !hadSlot {
		return err
	}
	return Run(ctx)
}

// Release gives up the job's slot and its working memory, once what it has parsed is no longer needed.
func Release(ctx context.Context) {
	j := jobOf(ctx)
	if j == nil {
		return
	}
	j.pool.mu.Lock()
	defer j.pool.mu.Unlock()
	j.release()
}

// lacks returns what keeps the job from computing, or "".
func (j *job) lacks() Resource {
	p, o := j.pool, j.owner
	switch {
	case o.slots >= p.limits.Slots:
		return Slots
	case j.working > 0:
		return ""
	case o.buffers > p.limits.Buffers/2 && len(o.idle) > 0: // it has left answers unread, so it gets no more
		return Buffers
	case j.need > 0 && !fits(j.need, o.working, p.working, p.limits.Working):
		return Working
	}
	return ""
}

func (j *job) take() {
	j.hasSlot = true
	j.owner.slots++
	j.setWorking(j.need)
}

func (j *job) setWorking(bytes int64) {
	j.owner.working += bytes - j.working
	j.pool.working += bytes - j.working
	j.working = bytes
}

func (j *job) releaseSlot() {
	if j.hasSlot {
		j.hasSlot = false
		j.owner.slots--
	}
}

func (j *job) release() {
	if j.owner == nil {
		return
	}
	j.releaseSlot()
	j.setWorking(0)
	j.pool.dispatch()
}

func (j *job) leaveQueue() {
	if j.granted == nil {
		return
	}
	j.pool.queue = slices.DeleteFunc(j.pool.queue, func(other *job) bool { return other == j })
	close(j.granted)
	j.granted = nil
}

// dispatch starts every queued job that lacks nothing, oldest first.
func (p *Pool) dispatch() {
	p.queue = slices.DeleteFunc(p.queue, func(j *job) bool {
		if j.lacks() != "" {
			return false
		}
		j.take()
		close(j.granted)
		j.granted = nil
		return true
	})
}
