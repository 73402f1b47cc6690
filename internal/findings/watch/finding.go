package watch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// The severities.
const (
	Low    = "low"
	Medium = "medium"
	High   = "high"
)

// The statuses.
const (
	Open      = "open"
	Applied   = "applied"
	Reverted  = "reverted"
	Dismissed = "dismissed"
)

// Finding is one anomaly.
type Finding struct {
	ID          string     `json:"id"`
	Detector    string     `json:"detector"`
	Severity    string     `json:"severity"`
	Status      string     `json:"status"`
	Time        time.Time  `json:"time"`
	Record      int64      `json:"record"` // of the call that raised it
	Agent       string     `json:"agent,omitempty"`
	User        string     `json:"user,omitempty"`
	Session     string     `json:"session,omitempty"`
	Tool        string     `json:"tool"`
	Explanation string     `json:"explanation"`
	Records     []int64    `json:"records"`
	Suggestion  Suggestion `json:"suggestion"`
	Holds       bool       `json:"holds,omitempty"` // some session is frozen or must ask
}

// Suggestion is a rule or a limit that would have stopped what was found.
type Suggestion struct {
	Summary string `json:"summary"`
	Tool    string `json:"tool,omitempty"` // or all
	YAML    string `json:"yaml"`           // as a policy would have it
}

// Policy returns the text of a policy that has the suggestion, and allows all else.
func (s Suggestion) Policy() []byte {
	text := "version: 1\n" + s.YAML
	if s.Tool == "" {
		text += "tools:\n"
	}
	return []byte(text + "  \"*\": {schema: true}\n")
}

// NamesUser reports whether the suggestion is for one user, and so has their id in it.
func (s Suggestion) NamesUser() bool { return strings.Contains(s.YAML, userCondition) }

const userCondition = " && caller.user == "

// advice is a suggestion that still lacks its name.
type advice struct {
	summary, tool, section string
	lines                  []string
}

func (a advice) named(name string) Suggestion {
	head, indent := "", ""
	if a.tool != "" {
		head, indent = "tools:\n  "+strconv.QuoteToASCII(a.tool)+":\n", "    "
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s%s%s:\n%[2]s  - name: %[4]s\n", head, indent, a.section, name)
	for _, line := range a.lines {
		fmt.Fprintf(&text, "%s    %s\n", indent, line)
	}
	// The summary is printed as a comment, which a line break in a name would end.
	// A policy writes the text ${ as $${.
	return Suggestion{hint.Printable(a.summary), a.tool, strings.ReplaceAll(text.String(), "${", "$${")}
}

// onlyFor writes a condition on a field of the caller. Its value stays text, in CEL and in YAML.
func onlyFor(c *call, withUser bool) string {
	condition := "caller.agent == " + strconv.QuoteToASCII(c.Agent)
	if withUser && c.User != "" {
		condition += userCondition + strconv.QuoteToASCII(c.User)
	}
	return "when: '" + strings.ReplaceAll(condition, "'", "''") + "'"
}

func askFirst(c *call, withUser bool) advice {
	return advice{
		fmt.Sprintf("Ask a person before this caller uses %s.", c.Tool), c.Tool, "rules",
		[]string{onlyFor(c, withUser), `require: "false"`, "else: ask", "message: This call needs approval."},
	}
}

// raise reports a finding about a memory. While that lasts, it keeps its id, and only gains evidence.
func (w *Watcher) raise(c *call, m *Memory, detector, severity string, evidence []step, explanation string, a advice) {
	about := detector + "/" + c.Tool
	if detector == settings.Rate {
		about = detector
	}
	if m.Raised[about] == 0 {
		if m.Raised == nil || len(m.Raised) >= settings.MaxSteps {
			m.Raised = map[string]int64{}
		}
		m.Raised[about] = c.Number
	}
	id := keyOf(about, strconv.FormatInt(m.Raised[about], 10))[:12]
	records := make([]int64, len(evidence))
	for i, s := range evidence {
		records[i] = s.Record
	}
	// Only a response to a session needs each sighting apart.
	if i, seen := w.latest[id]; seen && w.Found[i].Settings == w.Settings && !w.Holds() {
		f := &w.Found[i]
		f.Explanation, f.Records, f.Severity = explanation, records, MoreSevere(f.Severity, severity)
		return
	}
	if w.latest == nil {
		w.latest = map[string]int{}
	}
	w.latest[id] = len(w.Found)
	w.Found = append(w.Found, Sighting{Finding{
		ID: "fd_" + id, Detector: detector, Severity: severity, Status: Open, Time: c.Time, Record: m.Raised[about],
		Records: records,
		Agent:   c.Agent, User: c.User, Session: c.Session, Tool: c.Tool, Explanation: explanation,
		Suggestion: a.named(detector + "-" + id[:8]),
	}, w.Settings})
}

// MoreSevere returns the worse of two severities.
func MoreSevere(a, b string) string {
	if order := []string{Low, Medium, High}; slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}

func window(d settings.Detector) string { return "window: " + hint.Duration(d.Window) }
