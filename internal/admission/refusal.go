package admission

import (
	"fmt"
	"time"
)

// Resource is something that a job can lack.
type Resource string

// The resources, as metrics name them.
const (
	Slots   Resource = "cores"
	Buffers Resource = "buffers"
	Working Resource = "memory"
)

// Refusal says that a job found no room in time.
type Refusal struct {
	Resource Resource
	// IsOwn is set if the owner's other jobs hold its share. Otherwise other owners have left too little.
	IsOwn bool
	// IsShared is set if several other owners hold much of the resource, so that no one caller is the cause.
	IsShared bool
	waited   time.Duration
}

func (r *Refusal) Error() string {
	what := map[Resource]string{
		Slots: "the cores", Buffers: "the memory for bodies and answers", Working: "the working memory",
	}[r.Resource]
	if r.IsOwn {
		return fmt.Sprintf("this token's other requests held its share of %s for %v; send fewer at once, and try again",
			what, r.waited)
	}
	return fmt.Sprintf("other tokens left too little of %s (--max-memory) for %v; try again", what, r.waited)
}

// refuse refuses the job, and tells the pool's observer. Whatever the job asks for later is refused too.
func (j *job) refuse(resource Resource) *Refusal {
	p := j.pool
	held, taken, limit := func(o *owner) int64 { return o.working }, p.working, p.limits.Working
	if resource == Buffers {
		held, taken, limit = func(o *owner) int64 { return o.buffers }, p.buffers, p.limits.Buffers
	}
	var largest int64
	for _, o := range p.owners {
		largest = max(largest, held(o))
	}
	isOwn := resource == Slots || held(j.owner) > limit/8 || held(j.owner) == largest
	j.refusal = &Refusal{
		Resource: resource, IsOwn: isOwn, IsShared: !isOwn && taken-largest > limit/8, waited: p.limits.Queue,
	}
	p.onRefusal(j.refusal)
	return j.refusal
}
