package report

import (
	"net/url"
	"testing"
	"time"
)

// A period that is accepted can have a record, and is the same when its ends are written as times.
func FuzzParsePeriod(f *testing.F) {
	f.Add("30d", "1h")
	f.Add("2026-01-31", "2026-02-01 10:00+02:00")
	f.Add("", "0001-01-01")
	now := time.Unix(1_800_000_000, 0)
	f.Fuzz(func(t *testing.T, since, until string) {
		p, err := ParsePeriod(url.Values{"since": {since}, "until": {until}}, now)
		if err != nil {
			return
		}
		written := url.Values{"since": {p.Since.Format(time.RFC3339Nano)}, "until": {p.Until.Format(time.RFC3339Nano)}}
		again, err := ParsePeriod(written, now)
		if !p.has(p.Since) || err != nil || !again.Since.Equal(p.Since) || !again.Until.Equal(p.Until) {
			t.Fatalf("it is %v, and then %v (%v)", p, again, err)
		}
	})
}
