package console_test

import (
	"encoding/json"
	"path"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// line is a record of an export, read as an auditor's script would read it: with none of the ledger's types or its index.
type line struct {
	ID     int64
	Header struct {
		Time                                                       time.Time
		Type, Agent, Tool, Decision, Reason, Rule, DryRun, Outcome string
		Policy                                                     string
		About                                                      int64
	}
	Body struct {
		User, Session, Operator string
		Checked                 []struct {
			ID   string
			Held bool
		}
		Charges []struct {
			Limit  string
			Amount int
		}
	}
	answers []*line // of a call
}

// lines are some records of an export, in order.
type lines []*line

// export returns the whole ledger, as `tollbar ledger export` writes it.
func (s *site) export() (all lines) {
	view := s.gate.View(s.t.Context())
	testkit.Check(s.t, ledger.Pruning{}.Export(s.t.Context(), view, func(text []byte) error {
		l := new(line)
		all = append(all, l)
		return json.Unmarshal(text, l)
	}))
	for _, l := range all {
		if l.Header.Type == "approved" || l.Header.Type == "denied" {
			call := all[l.Header.About-1]
			call.answers = append(call.answers, l)
		}
	}
	return all
}

func (all lines) where(isChosen func(*line) bool) (chosen lines) {
	for _, l := range all {
		if isChosen(l) {
			chosen = append(chosen, l)
		}
	}
	return chosen
}

func (all lines) ofType(name string) lines {
	return all.where(func(l *line) bool { return l.Header.Type == name })
}

func (all lines) decisions() lines {
	return all.where(func(l *line) bool {
		return l.Header.Type == "call" || l.Header.Type == "mcp" || l.Header.Decision == "deny"
	})
}

func (all lines) with(verdict string) lines {
	return all.where(func(l *line) bool { return l.Header.Decision == verdict })
}

func (all lines) between(since, until time.Time) lines {
	return all.where(func(l *line) bool { return !l.Header.Time.Before(since) && l.Header.Time.Before(until) })
}

func (all lines) answered(answer string) lines {
	return all.where(func(l *line) bool { return len(lines(l.answers).ofType(answer)) > 0 })
}

// verdicts counts the allows, the asks and the denials.
func (all lines) verdicts() []int {
	return []int{len(all.with("allow")), len(all.with("ask")), len(all.with("deny"))}
}

func (all lines) numbers() (numbers []int) {
	for _, l := range all {
		numbers = append(numbers, int(l.ID))
	}
	return numbers
}

func (l *line) involves(user string) bool {
	isTheirs := func(l *line) bool { return l.Body.Operator == user }
	return l.Body.User == user || isTheirs(l) || slices.ContainsFunc(l.answers, isTheirs)
}

func (l *line) wasObjectedToBy(rule string) bool {
	for _, check := range l.Body.Checked {
		if !check.Held && path.Base(check.ID) == rule {
			return true
		}
	}
	return false
}

// tables returns what a report's tables should have: the numbers of each row, by the table's id and the row's name.
func (all lines) tables() map[string]map[string][]int {
	tables := map[string]map[string][]int{}
	add := func(id, name, column string, columns ...string) {
		if tables[id] == nil {
			tables[id] = map[string][]int{}
		}
		if tables[id][name] == nil {
			tables[id][name] = make([]int, len(columns))
		}
		tables[id][name][slices.Index(columns, column)]++
	}
	for _, l := range all {
		add("types", l.Header.Type, "records", "records")
		if l.Header.Type == "approved" || l.Header.Type == "denied" {
			add("approvers", l.Body.Operator, l.Header.Type, "approved", "denied")
		}
	}
	for _, l := range all.decisions() {
		tally := func(id, name string) { add(id, name, l.Header.Decision, "allow", "ask", "deny") }
		tally("tools", l.Header.Tool)
		tally("agents", l.Header.Agent)
		tally("policies", l.Header.Policy[:12])
		if l.Header.Decision != "allow" {
			tally("reasons", l.Header.Reason)
		}
		for _, check := range l.Body.Checked {
			if !check.Held {
				tally("rules", check.ID)
			}
		}
	}
	return tables
}
