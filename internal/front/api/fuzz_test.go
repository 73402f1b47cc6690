package api

import (
	"net/url"
	"testing"
)

// A query that is accepted asks for a page within bounds, and its filter is valid and has what was asked for.
func FuzzQueries(f *testing.F) {
	for _, query := range []string{
		"limit=5&tool=a*&decision=deny&since=2026-01-31T00:00:00Z", "skip=3&name=a", "limit=-1",
	} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		records, err := parseRecordQuery(values)
		isPage := records.limit >= 1 && records.limit <= maxPage
		if err == nil && (!isPage || records.Check() != nil || records.Tool != values.Get("tool")) {
			t.Fatalf("for records, it is %+v", records)
		}
		counters, err := parseCounterQuery(values)
		isPage = counters.Count >= 1 && counters.Count <= maxPage && counters.Offset >= 0
		if err == nil && (!isPage || counters.Limit != values.Get("name")) {
			t.Fatalf("for counters, it is %+v", counters)
		}
	})
}
