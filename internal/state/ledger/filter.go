package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// Filter chooses records. A field that is not set matches every record.
type Filter struct {
	Type, Agent, User, Session, Decision, Reason, Rule string
	Tool                                               string // a glob
	Since, Until                                       time.Time
}

var types = []string{
	"call", "result", "prompt", "reply", "tools", "confirm", "mcp", "approved", "denied", "applied", "reverted", "dismissed", Held,
	PolicyLoaded, Voided, Released, Pinned, KeyAdded, KeyRevoked, Erased, Frozen, Unfrozen, TokenCreated, TokenRevoked, SetBack,
	RestoreAccepted, Connect, Pruned, Revealed, SignedIn, SignedOut,
}

// Check fails for a word that no record has, which would look like a clean ledger.
func (f *Filter) Check() error {
	for word, known := range map[*string][]string{&f.Type: types, &f.Decision: {"allow", "deny", "ask"}} {
		if *word != "" && !slices.Contains(known, *word) {
			return fmt.Errorf("no record has %q there%s", *word, hint.Choices(*word, known))
		}
	}
	return nil
}

// Matches reports whether the filter chooses a record.
func (f *Filter) Matches(r *Record) bool {
	for _, pair := range [][2]string{
		{f.Type, r.Type}, {f.Agent, r.Agent}, {f.User, r.User}, {f.Session, r.Session},
		{f.Decision, string(r.Decision)}, {f.Reason, string(r.Reason)}, {f.Rule, r.Rule},
	} {
		if pair[0] != "" && pair[0] != pair[1] {
			return false
		}
	}
	return (f.Tool == "" || r.Tool != "" && glob.Match(f.Tool, r.Tool)) &&
		!r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until))
}

// BeforeLast returns the number after which the filter's last few records start.
func (f *Filter) BeforeLast(ctx context.Context, r store.View, few int) (after int64, err error) {
	last, err1 := r.LastRecord()
	spans, err2 := f.candidates(r)
	pruning, err3 := ReadPruning(r)
	if err := errors.Join(err1, err2, err3); err != nil {
		return 0, err
	}
	for _, span := range slices.Backward(spans) {
		for end := min(span[1], last); end >= span[0] && end > pruning.Through; end -= pageSize {
			var found []int64
			err := eachUpTo(ctx, r, max(end-pageSize, span[0]-1), end, func(record *Record) {
				if f.Matches(record) {
					found = append(found, record.Number)
				}
			})
			if err != nil {
				return 0, err
			}
			if len(found) >= few {
				return found[len(found)-few] - 1, nil
			}
			few -= len(found)
		}
	}
	return 0, nil
}

// eachUpTo visits the records between two numbers, but for damaged ones. Showing or verifying those tells of the damage.
func eachUpTo(ctx context.Context, r store.View, after, end int64, visit func(*Record)) error {
	return eachStoredUpTo(ctx, r, after, end, func(stored store.Record) error {
		if record, err := Open(stored); err == nil {
			visit(&record)
		}
		return nil
	})
}
