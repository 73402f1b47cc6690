package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
)

// fieldTime is how a form's field spells a time. It has no zone, and is read as UTC.
const fieldTime = "2006-01-02T15:04:05.999"

// preset is a period that ends now.
type preset struct {
	Name, Label string
	length      time.Duration
}

var presets = []preset{
	{"15m", "15 minutes", 15 * time.Minute},
	{"1h", "1 hour", time.Hour},
	{"24h", "24 hours", 24 * time.Hour},
	{"7d", "7 days", 7 * 24 * time.Hour},
	{"30d", "30 days", 30 * 24 * time.Hour},
}

// period is the time that a page covers. It includes Since and not Until. A zero time leaves that end open.
type period struct {
	Since, Until time.Time
	Preset       string // its name, if one was chosen
}

// parsePeriod reads the parameters since and until, or else last, which names a preset.
func parsePeriod(query url.Values, now time.Time) (p period, err error) {
	if p.Since, err = parseTime(query, "since"); err != nil {
		return p, err
	}
	if p.Until, err = parseTime(query, "until"); err != nil {
		return p, err
	}
	if !p.Until.IsZero() && !p.Since.Before(p.Until) {
		return p, web.Fail(http.StatusBadRequest, "the period must start before it ends; go back and change From or To")
	}
	name := query.Get("last")
	if name == "" || p.IsExact() {
		return p, nil
	}
	i := slices.IndexFunc(presets, func(p preset) bool { return p.Name == name })
	if i < 0 {
		return p, web.Fail(http.StatusBadRequest, "last must be 15m, 1h, 24h, 7d or 30d; or else give since")
	}
	return period{Since: now.Add(-presets[i].length).Truncate(time.Second), Preset: name}, nil
}

// parseTime reads a parameter in RFC 3339, or as a form's field sends it. It returns the zero time for an absent one.
func parseTime(query url.Values, name string) (time.Time, error) {
	// An offset's plus sign becomes a space in an address that was typed by hand.
	text := strings.ReplaceAll(strings.TrimSpace(query.Get(name)), " ", "+")
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, fieldTime, "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil && t.UTC().Year() >= 1970 && t.UTC().Year() <= 2200 {
			return t.UTC(), nil
		}
	}
	return time.Time{}, web.Fail(http.StatusBadRequest,
		"%s must be a time from 1970 to 2200, such as 2026-01-31T09:30:00+01:00; one without a zone is in UTC", name)
}

// IsExact reports whether the reader gave an end of the period.
func (p period) IsExact() bool { return p.Preset == "" && !p.IsAllTime() }

// IsAllTime reports whether both ends are open.
func (p period) IsAllTime() bool { return p.Since.IsZero() && p.Until.IsZero() }

// Field returns one of the period's ends as a form's value, which is empty unless the reader gave it.
func (p period) Field(end time.Time) string {
	if !p.IsExact() || end.IsZero() {
		return ""
	}
	return end.Format(fieldTime)
}

// link returns the address of the same search in this period, from its first page.
func (p period) link(address *url.URL) string {
	query := address.Query()
	for _, name := range []string{"last", "since", "until", "before", "after"} {
		query.Del(name)
	}
	if p.Preset != "" {
		query.Set("last", p.Preset)
	}
	for name, end := range map[string]time.Time{"since": p.Since, "until": p.Until} {
		if p.Preset == "" && !end.IsZero() {
			query.Set(name, end.UTC().Format(time.RFC3339Nano))
		}
	}
	return (&url.URL{Path: address.Path, RawQuery: query.Encode()}).RequestURI()
}

// choice is a link to one of several views of a page.
type choice struct {
	Label, Link string
	IsChosen    bool
}

// choices returns a link for each preset, and one for all time.
func (p period) choices(address *url.URL) (all []choice) {
	for _, offered := range presets {
		all = append(all, choice{offered.Label, period{Preset: offered.Name}.link(address), p.Preset == offered.Name})
	}
	return append(all, choice{"All time", period{}.link(address), p.IsAllTime()})
}
