package gate

import (
	"regexp"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/event"
)

// lostAnswer matches how libraries and servers word a failure after which the work may have been done:
// a timeout, a cancellation, or a connection that ended before the answer came.
var lostAnswer = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(strings.Join([]string{
		`timed?[ _-]?out`, `deadline[ _]?exceeded`, `time limit`, `no response`, `(?:not|n't) respond`,
		`(?:status|http|code|error)\W{0,3}50[24]\b`, `\b50[24] server error`, `bad gateway`,
		`econnreset`, `econnaborted`, `epipe`, `broken pipe`, `socket hang ?up`, `unexpected eof`, `\beof\W*$`,
		`disconnected`, `remote end closed`,
		`connection (?:was |is )?(?:reset|closed|lost|aborted|terminated|broken)`, `lost connection`,
		`closed the connection`, `forcibly closed`, `other side closed`, `empty reply`, `incomplete ?read`,
		`(?:request|operation|context|call|command|tool|task|run|execution|rpc)(?: ` +
			`was| has been)? (?:cancel|abort|interrupt)`,
		`(?:cancell?ed|abort(?:ed)?|interrupted)(?: by |error|exception)`,
		`user (?:has )?(?:cancell?ed|aborted|interrupted)`,
		`(?:^\W*|(?:error|code)\W+|was |has been )cancell?ed\b`,
	}, "|"))
})

// timeoutSetting matches a mention of a timeout as a parameter, which says nothing of how the call ended.
var timeoutSetting = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(
		`(?:invalid |--|\b(?:argument|parameter|option|field|property|value for)\W{1,3})timeout|` +
			`timeout\W{0,2} (?:must|should|is required)`)
})

// failureEnds is how much of each end of a failure's text is read.
const failureEnds = 4 << 10

// reportsLostAnswer reports whether a failure's own words say that the tool may have done its work.
func reportsLostAnswer(e *event.Event) bool {
	for _, text := range []string{e.Text, string(e.Result), string(e.Whole)} {
		if len(text) > 2*failureEnds {
			text = text[:failureEnds] + "\n" + text[len(text)-failureEnds:]
		}
		if lostAnswer().MatchString(timeoutSetting().ReplaceAllString(strings.ToLower(text), "")) {
			return true
		}
	}
	return false
}
