package report

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/tollbar/tollbar/internal/authoring/replay"
)

// Period has the records from Since and before Until. A zero time leaves its end open.
type Period struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// ParsePeriod reads a query's `since` and `until`, each a time or an age.
func ParsePeriod(query url.Values, now time.Time) (p Period, err error) {
	for name, end := range map[string]*time.Time{"since": &p.Since, "until": &p.Until} {
		text := query.Get(name)
		if text == "" {
			continue
		}
		if *end, err = replay.ParseTimeOrAge(text, now); err != nil {
			return p, fmt.Errorf("%s is neither a time such as 2026-01-31 nor an age such as 30d", name)
		}
	}
	return p, p.Check()
}

// Check fails for a period that can have no record.
func (p Period) Check() error {
	if !p.Until.IsZero() && !p.Since.Before(p.Until) {
		return errors.New("the period must start before it ends; give an earlier since, or a later until")
	}
	return nil
}

func (p Period) has(t time.Time) bool {
	return !t.Before(p.Since) && (p.Until.IsZero() || t.Before(p.Until))
}
