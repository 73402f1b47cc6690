package replay

import (
	"fmt"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var timeLayouts = []string{
	time.RFC3339Nano, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00",
	"2006-01-02T15:04", time.DateOnly,
}

// ParseTime reads the moment at which to fix the clock. Without an offset it is UTC.
func ParseTime(text string) (time.Time, error) {
	normal := strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, normal); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write one such as 2024-05-15T15:00:00-05:00", text)
}

// ParseTimeOrAge is ParseTime, but also takes how long before now the moment was, such as 30d.
func ParseTimeOrAge(text string, now time.Time) (time.Time, error) {
	if age, err := yamldoc.ParseDuration(text); err == nil && age > 0 {
		return now.Add(-age), nil
	}
	return ParseTime(text)
}
