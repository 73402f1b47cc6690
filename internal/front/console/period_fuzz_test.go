package console

import (
	"net/url"
	"testing"
	"time"
)

// A period that is accepted starts before it ends, and is the same when its ends are written in RFC 3339.
func FuzzPeriod(f *testing.F) {
	for _, query := range []string{
		"last=7d", "since=2026-01-31T09:30&until=2026-02-01T00:00:00+01:00", "until=2200-12-31",
		"since=1970-01-01T00:00:00%2B01:00",
	} {
		f.Add(query)
	}
	now := time.Unix(1_800_000_000, 0)
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		p, err := parsePeriod(values, now)
		if err != nil {
			return
		}
		if !p.Until.IsZero() && !p.Since.Before(p.Until) {
			t.Fatalf("it is %+v", p)
		}
		for _, end := range []time.Time{p.Since, p.Until} {
			again, err := parseTime(url.Values{"at": {end.Format(time.RFC3339Nano)}}, "at")
			if !end.IsZero() && (err != nil || !again.Equal(end)) {
				t.Fatalf("%v is read again as %v (%v)", end, again, err)
			}
		}
	})
}
