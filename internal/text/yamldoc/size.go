package yamldoc

import (
	"strconv"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

var (
	byteSize  = lazy.Regexp(`^([0-9]{1,9}) ?([A-Za-z]*)$`)
	byteUnits = map[string]int64{
		"": 1, "B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30,
	}
)

// ParseSize returns the bytes in a size such as 64MB or 512KiB, or 0 if it is none.
func ParseSize(text string) int64 {
	match := byteSize().FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	count, _ := strconv.ParseInt(match[1], 10, 64) // the pattern allows only digits
	return count * byteUnits[match[2]]
}
