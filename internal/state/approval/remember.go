package approval

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file stores and finds remembered approvals. Each is about subjects, which are digests. The gate makes those of
// an ask about one exact call, and ValueSubject gives that of a value which counts as the user's.

var (
	memories = store.Table[Memory]{Name: "remembered"} // by memoryID
	// askSubjects is by a request's id. It is apart from the request, since a masked value could be guessed from it.
	askSubjects = store.Table[subjects]{Name: "ask_subjects", Expires: func(s subjects) time.Time { return s.Expires }}
)

// subjects is what it takes to remember the answers to a request, and to tell that its shown values have changed.
type subjects struct {
	OfAsks        [][]string    `json:"ofAsks"`          // in their order
	Shown         []string      `json:"shown,omitempty"` // likewise, a digest for each
	SessionExpiry time.Duration `json:"sessionExpiry"`
	Expires       time.Time     `json:"expires"`
}

// Memory is a remembered answer, with whom it is for.
type Memory struct {
	ledger.Remembered
	Agent   string    `json:"agent"`
	User    string    `json:"user"`
	Session string    `json:"session,omitempty"` // if it holds only there
	Tool    string    `json:"tool"`
	Record  int64     `json:"record"` // of the answer
	Asked   time.Time `json:"asked"`  // when its request was made
}

// ValueSubject returns the subject that all spellings of a value share.
func ValueSubject(value string) string { return normalSubject(provenance.Normal(value)) }

func normalSubject(normal string) string { return store.Digest([]any{"value", normal}) }

// memoryID returns where a caller's answer about a subject is stored. The session is "" for one that holds in all.
func memoryID(agent, user, session, subject string) string {
	return callerPrefix(agent, user) + store.Digest([]any{session, subject})
}

func callerPrefix(agent, user string) string { return store.Digest([]any{agent, user}) + "/" }

// MayRecall reports whether anything is stored for a caller. For most, that one read saves two for each subject.
func MayRecall(r store.Reader, c *event.Caller) (found bool, err error) {
	prefix := callerPrefix(c.Agent, c.User)
	err = memories.Each(r, "", prefix, func(id string, _ Memory) bool {
		found = strings.HasPrefix(id, prefix)
		return false
	})
	return found, err
}

// Recall returns the remembered answer about a subject that holds for an event, or nil.
func Recall(r store.Reader, e *event.Event, subject string) (*Memory, error) {
	for _, session := range []string{e.Session, ""} {
		m, found, err := memories.Get(r, "", memoryID(e.Caller.Agent, e.Caller.User, session, subject))
		if found {
			found, err = m.counts(r)
		}
		if err != nil {
			return nil, err
		} else if found {
			return &m, nil
		}
	}
	return nil, nil
}

// counts reports whether the answer holds, and none of those who approved its request is frozen.
func (m *Memory) counts(r store.Reader) (bool, error) {
	holds, err := m.holds(r)
	freezes, unread := control.Freezes(r)
	if err != nil || unread != nil {
		return false, cmp.Or(err, unread)
	} else if !holds || len(freezes) == 0 {
		return holds, nil
	}
	a, _, err := approvals.Get(r, "", m.Approval)
	if err != nil {
		return false, err
	}
	isFrozen, err := a.HasFrozenApprover(r)
	return err == nil && !isFrozen, err
}

// holds reports whether the answer's time, or its session, has not ended. A clock that goes back does not revive it.
func (m *Memory) holds(r store.Reader) (bool, error) {
	if m.Until.IsZero() {
		return session.HasLastedSince(r, m.event(), m.Record)
	}
	reading, err := clock.Read(r)
	return err == nil && reading.Latest(m.Record).Before(m.Until), err
}

// event returns an event of the answer's caller and session.
func (m *Memory) event() *event.Event {
	return &event.Event{Caller: event.Caller{Agent: m.Agent, User: m.User}, Session: m.Session}
}

// memoriesOf returns the rows that stand for a request's remembered answers, by their ids.
func (a *Request) memoriesOf() map[string]Memory {
	rows := map[string]Memory{}
	for _, ask := range a.Asks {
		if ask.Remembered == nil {
			continue
		}
		m := Memory{Remembered: *ask.Remembered, Agent: a.Agent, User: a.User, Tool: a.Tool, Asked: a.Created}
		if m.Until.IsZero() {
			m.Session = a.Session
		}
		for _, subject := range slices.Concat(ask.Subjects, valueSubjects(ask.Values)) {
			rows[memoryID(m.Agent, m.User, m.Session, subject)] = m
		}
	}
	return rows
}

// valueSubjects returns all that would be the user's if they had written some values. A link also names its site.
func valueSubjects(values []string) (all []string) {
	for _, value := range values {
		for _, normal := range provenance.Vouched(value) {
			all = append(all, normalSubject(normal))
		}
		if site := origin.SiteKey(value); site != "" {
			all = append(all, ValueSubject(site))
		}
	}
	return all
}

// storeMemories makes the remembered answers of an approved request hold, as of the answer's record. It leaves alone
// another approval that holds longer.
func (a *Request) storeMemories(tx store.Tx, record int64, sessionExpiry time.Duration) error {
	var inSession *event.Event
	for id, m := range a.memoriesOf() {
		old, isHeld, err := memories.Get(tx, "", id)
		if isHeld {
			isHeld, err = old.counts(tx)
		}
		if err != nil {
			return err
		}
		if m.Until.IsZero() {
			inSession = m.event()
		}
		if isHeld && old.Until.After(m.Until) {
			continue
		}
		m.Record = record
		if err := memories.Put(tx, "", id, m); err != nil {
			return err
		}
	}
	if inSession == nil {
		return nil
	}
	return session.NoteExists(tx, inSession, record, sessionExpiry)
}

// deleteMemories deletes those of some rows that are a request's.
func deleteMemories(tx store.Tx, approval string, ids []string) error {
	for _, id := range ids {
		m, _, err := memories.Get(tx, "", id)
		if m.Approval == approval {
			err = memories.Delete(tx, "", id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// KeepSubjects stores the digests of a new request's asks.
func (a *Request) KeepSubjects(tx store.Tx, sessionExpiry time.Duration) error {
	if !slices.ContainsFunc(a.Asks, func(ask Ask) bool { return ask.Rememberable || ask.hasShown() }) {
		return nil
	}
	kept := subjects{SessionExpiry: sessionExpiry, Expires: a.Expires}
	for _, ask := range a.Asks {
		kept.OfAsks, kept.Shown = append(kept.OfAsks, ask.Subjects), append(kept.Shown, ask.ShownDigest)
	}
	return askSubjects.Put(tx, "", a.ID, kept)
}

// loadSubjects gives a stored request's asks their subjects, and returns the expiry of its session.
func (a *Request) loadSubjects(r store.Reader) (sessionExpiry time.Duration, err error) {
	kept, _, err := askSubjects.Get(r, "", a.ID)
	for i, ofAsk := range kept.OfAsks {
		a.Asks[i].Subjects = ofAsk
	}
	for i, digest := range kept.Shown {
		a.Asks[i].ShownDigest = digest
	}
	return kept.SessionExpiry, err
}

// CanRemember reports whether p may answer one of a request's asks for later calls too.
func (p *Approver) CanRemember(a *Request) bool {
	return slices.ContainsFunc(a.Asks, func(ask Ask) bool { return ask.Rememberable && p.mayAnswer(a, ask) })
}

// IsRemembered reports whether the answer to one of a request's asks is for later calls too.
func (a Request) IsRemembered() bool {
	return slices.ContainsFunc(a.Asks, func(ask Ask) bool { return ask.Remembered != nil })
}

// checkRemember refuses an answer that cannot be remembered as it says.
func (p *Approver) checkRemember(a *Request, answer Answer) error {
	switch {
	case answer.Remember.IsZero():
		return nil
	case answer.Status != Approved:
		return store.Refusal("only an approval can be remembered; to refuse a call for good, add a rule")
	case !p.CanRemember(a):
		return store.Refusal("this cannot be remembered: a quorum, a limit, a held session or a redacted value " +
			"needs an answer for each call, as does a request from before an upgrade; " +
			"approve it once, without remembering")
	case answer.Remember.isSession && a.Session == "":
		return store.Refusal("the call that asked was in no session; remember it for a length of time, such as 1h")
	}
	return nil
}

// remembered returns the remembered answers to the request's asks, for the record.
func (a *Request) remembered() (recorded []ledger.Remembered) {
	for _, ask := range a.Asks {
		if ask.Remembered != nil {
			answer := *ask.Remembered
			answer.Values = ask.Values
			recorded = append(recorded, answer)
		}
	}
	return recorded
}

// NoteRecalled notes who gave a remembered answer to another ask of a new request's call, so that they cannot also
// approve it in a second role.
func (a *Request) NoteRecalled(r store.Reader, answer ledger.Remembered) error {
	earlier, _, err := approvals.Get(r, "", answer.Approval)
	for _, v := range earlier.Votes {
		if v.counts() && v.By == answer.By {
			a.Recalled = append(a.Recalled,
				Vote{By: v.By, Status: Approved, Time: v.Time, Person: v.Person, Role: v.Role})
		}
	}
	return err
}

// RememberForSession takes a recorded call's asks as approved and remembered for its session. It is for replays.
func RememberForSession(tx store.Tx, e *event.Event, asks []Ask, record int64, sessionExpiry time.Duration) error {
	a := Request{Agent: e.Caller.Agent, User: e.Caller.User, Session: e.Session, Tool: e.Tool, Asks: asks}
	replay := Approver{Name: "the replay", Authority: AsAdministrator}
	vote := replay.vote(&a, Approved)
	vote.Term = ForSession.start("", replay.Name, tx.Now())
	a.take(vote)
	return a.storeMemories(tx, record, sessionExpiry)
}

// ListRemembered lists the answers that still hold, oldest first, with one item for each ask.
func ListRemembered(r store.Reader) (all []Memory, err error) {
	type askID struct{ approval, rule string }
	byAsk := map[askID]Memory{}
	err = memories.Each(r, "", "", func(_ string, m Memory) bool {
		byAsk[askID{m.Approval, m.Rule}] = m
		return true
	})
	if err != nil {
		return nil, err
	}
	for _, m := range byAsk {
		holds, err := m.holds(r)
		a, _, unread := approvals.Get(r, "", m.Approval)
		if err := errors.Join(err, unread); err != nil {
			return nil, err
		}
		for _, ask := range a.Asks {
			if ask.Rule == m.Rule {
				m.Values = append(m.Values, ask.Values...)
			}
		}
		if holds {
			all = append(all, m)
		}
	}
	slices.SortFunc(all, func(a, b Memory) int {
		return cmp.Or(cmp.Compare(a.Record, b.Record), cmp.Compare(a.Rule, b.Rule))
	})
	return all, nil
}
