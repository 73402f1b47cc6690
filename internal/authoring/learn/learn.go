// Package learn proposes changes to a policy from honest traffic. Recordings are first replayed into records, so that
// it only ever reads a ledger.
//
// Traffic may hold an attack. So learn writes no value from it, only adds to the policy, and loosens nothing on the
// word of one session.
package learn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// How many separate sessions each kind of change needs.
const (
	minSessions      = 3 // to list a tool, or to take its results for records
	boundSessions    = 5 // to bound an amount or a rate
	outsiderSessions = 5 // to trust a field that outsiders can fill
)

// maxRounds is how often the traffic is read. A new tool, its records and its trust each take a round, since each shows
// only in a replay under the one before.
const maxRounds = 4

// Learner holds what learning needs.
type Learner struct {
	File    string // the policy's top file, which is the only one that is edited
	Options policy.Options
	Config  gate.Config
	Source  Source
}

// change is one addition to the policy.
type change struct {
	summary  string
	evidence string
	warning  string // what it gives up, if it loosens
	entry    string // the tool whose entry gets the above as a comment, if any
	eases    bool   // it can make the rule `origin` ask less
	lists    string // the tool that it gives an entry, if any
	edits    []edit
	test     testMaker // may be nil
}

// edit is YAML to add at a path of keys.
type edit struct {
	path  []string
	block string
}

// leftOut is a change that could not be made.
type leftOut struct {
	summary string
	err     error // it may quote the policy, with its variables expanded
}

// round is one reading of the traffic, under the policy as it stands.
type round struct {
	*traffic
	policy  *policy.Policy
	text    []byte // of its top file
	changes []change
	notes   []string
	leftOut []leftOut
	claimed map[string]bool // the names of the checks that it proposes
}

// ErrNoCalls says that the traffic teaches nothing.
var ErrNoCalls = errors.New("the traffic has no call that ran, so there is nothing to learn from")

// Propose works out the changes, and writes nothing.
func (l *Learner) Propose(ctx context.Context) (*Proposal, error) {
	file, err := yamledit.Read(l.File)
	if err != nil {
		return nil, err
	}
	proposal := &Proposal{files: []editedFile{{l.File, file.Text(), file}}}
	first, err := l.read(ctx, file)
	if err != nil {
		return nil, err
	}
	last, made, err := l.edit(ctx, file, first)
	if err != nil {
		return nil, err
	}
	if err := proposal.describe(first, last, made); err != nil {
		return nil, err
	}
	for _, c := range last.leftOut {
		proposal.Notes = append(proposal.Notes, fmt.Sprintf("Left out (%s): %v", c.summary, c.err))
	}
	return proposal, l.addTests(ctx, proposal, last, made)
}

// edit makes each round's changes to the file, in memory. It returns the last round, and the changes.
func (l *Learner) edit(ctx context.Context, file *yamledit.File, first *round) (last *round, made []change, err error) {
	if first.calls == 0 {
		return nil, nil, ErrNoCalls
	}
	last = first
	for range maxRounds {
		last.propose()
		applied := l.apply(file, last)
		if len(applied) == 0 {
			break
		}
		made = append(made, applied...)
		if last, err = l.read(ctx, file); err != nil {
			return nil, nil, err
		}
	}
	return last, made, nil
}

// load loads the policy from the edited text of its top file.
func (l *Learner) load(file *yamledit.File) (*policy.Policy, error) {
	options := l.Options
	options.Text = file.Text()
	return policy.Load(l.File, options)
}

// read starts a round.
func (l *Learner) read(ctx context.Context, file *yamledit.File) (*round, error) {
	p, err := l.load(file)
	if err != nil {
		return nil, err
	}
	dry := *p
	dry.DryRun = true
	t, err := l.Source.read(ctx, &dry, l.Config)
	return &round{traffic: t, policy: p, text: file.Text()}, err
}

// propose collects the round's changes and notes.
func (r *round) propose() {
	for _, name := range r.usedTools() {
		u := r.tools[name]
		switch {
		case r.proposeEntry(name, u), !r.policy.Lists(name):
		case r.proposeRecords(name, u):
		default:
			r.proposeTrust(name, u)
			r.proposeBounds(name, u)
		}
	}
	r.noteUnusedTools()
	r.noteGrants()
	r.noteFrequentValues()
}

// apply makes each of a round's changes that leaves a policy which loads, and returns those.
func (l *Learner) apply(file *yamledit.File, r *round) (applied []change) {
	for _, c := range r.changes {
		edited := *file
		var err error
		for _, e := range c.edits {
			err = errors.Join(err, edited.Add(e.path, e.block))
		}
		if err == nil {
			_, err = l.load(&edited)
		}
		if err != nil {
			r.leftOut = append(r.leftOut, leftOut{c.summary, err})
			continue
		}
		if c.entry != "" {
			edited.Comment([]string{"tools", c.entry}, "learned: "+c.evidence)
		}
		if c.warning != "" {
			edited.Comment([]string{"tools", c.entry}, "LOOSENS: "+c.warning)
		}
		*file, applied = edited, append(applied, c)
	}
	return applied
}

func (r *round) usedTools() []string { return slices.Sorted(maps.Keys(r.tools)) }

// tool returns what the policy says of a tool, under its pinned definition if it has one.
func (r *round) tool(name string) *policy.Tool { return r.policy.Tool(name, r.pinned(name)) }

func (r *round) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
