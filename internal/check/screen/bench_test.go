package screen

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

const prose = `The committee met on Tuesday to go over the plans for the new library. Most members liked the reading room, ` +
	`although several asked whether the heating system could cope with such tall windows. The architect's answer was short: it could. ` +
	`After lunch, they walked to the site, where 12 workers were clearing the ground, and agreed to print the report before the winter.` + "\n"

// BenchmarkProse takes turns between all detectors and one regexp, so that both meet the same load.
func BenchmarkProse(b *testing.B) {
	single := regexp.MustCompile(`\b(?:\d{4}[ -]?){3}\d{4}\b`)
	for _, size := range []int{64 << 10, 1 << 20, 16 << 20} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			text := strings.Repeat(prose, size/len(prose)+1)[:size]
			var ours, theirs time.Duration
			for b.Loop() {
				p, start := Screen{}.pass(Redact, BuiltIn...), time.Now()
				p.Text(text)
				between := time.Now()
				if single.MatchString(text) || len(p.Found) > 0 || p.Err != nil {
					b.Fatal("the prose is not clean")
				}
				ours, theirs = ours+between.Sub(start), theirs+time.Since(between)
			}
			megabytes := float64(b.N) * float64(size) / 1e6
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(megabytes/ours.Seconds(), "screen-MB/s")
			b.ReportMetric(megabytes/theirs.Seconds(), "regexp-MB/s")
			b.ReportMetric(theirs.Seconds()/ours.Seconds(), "times-as-fast")
		})
	}
}
