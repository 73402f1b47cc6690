package hook

import (
	"context"
	"fmt"
	"time"
)

// Deadline is how long a decision may take by default. Each host waits longer, and then runs the tool.
const Deadline = 8 * time.Second

// InTime returns what decide does, or a refusal if that fails, panics or is still at work when ctx ends.
// Decide's own context ends sooner, so that it can end what it started, and record why.
func InTime(ctx context.Context, host string, data []byte, decide func(context.Context) ([]byte, error)) []byte {
	deadline, _ := ctx.Deadline()
	sooner, cancel := context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/5, 2*time.Second)))
	defer cancel()
	replies := make(chan []byte, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				replies <- Refusal(host, data, fmt.Sprint("internal error: ", cause))
			}
		}()
		reply, err := decide(sooner)
		if err != nil {
			reply = Refusal(host, data, err.Error())
		}
		replies <- reply
	}()
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
		return Refusal(host, data, "it ran out of time")
	}
}
