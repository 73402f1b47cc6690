package mcp

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
)

// timeoutOf returns how long a call of a tool may go with no answer and no progress.
func (p *proxy) timeoutOf(tool string) time.Duration {
	return cmp.Or(p.policy().TimeoutOf(tool), p.CallTimeout, policy.DefaultCallTimeout)
}

func (x *exchange) noteProgress() {
	select {
	case x.progressed <- struct{}{}:
	default:
	}
}

// await waits for a call's reply. If the client cancels the call first, or it times out, await returns the cancellation
// to send to the server.
func (x *exchange) await(replied <-chan struct{}, timeout time.Duration) (notification []byte, isTimedOut bool) {
	for {
		select {
		case <-replied:
			return nil, false
		case notification := <-x.cancelled:
			return notification, false
		case <-x.progressed:
		case <-time.After(timeout):
			return cancellation(x.id), true
		}
	}
}

// timedOut returns the answer to a call that the gate has given up on.
// It is a tool's error, so that the model reads it.
func (p *proxy) timedOut(call *message, r *running, timeout time.Duration) []byte {
	p.Log.Warn("a call timed out; to give its server longer, set its `timeout`, or --call-timeout",
		"tool", r.call.Tool, "timeout", timeout)
	text := fmt.Sprintf("The call timed out: its server sent no answer and no progress for %v, so it was cancelled. "+
		"It may have run. Find out whether it did before you repeat it.", timeout)
	return p.ownResult(call, toolResult(text, true, r.isNewEra))
}
