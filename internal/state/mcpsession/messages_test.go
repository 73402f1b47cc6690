package mcpsession

import (
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
)

func TestTheLimitsOfMessagesThatWait(t *testing.T) {
	for _, c := range []struct {
		sent, size int
		age        time.Duration
		kept       int
	}{
		{64, 1, 0, 64}, {65, 1, 0, 64},
		{2, 1 << 19, 0, 2}, {2, 1<<19 + 1, 0, 1},
		{1, 1, time.Minute, 1}, {1, 1, time.Minute + 1, 0},
	} {
		var s Session
		for range c.sent {
			s.Send(keys.Ciphertext{Data: make([]byte, c.size)}, false)
		}
		s.Seen = s.Seen.Add(c.age)
		s.dropOldMessages()
		if len(s.Messages) != c.kept || c.kept > 0 && s.Messages[c.kept-1].Number != int64(c.sent) {
			t.Errorf("%+v: %d are kept, or not the newest", c, len(s.Messages))
		}
	}
}
