package learn

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// Advice is a proposal for a reader who may not see the policy's secrets. Its diffs have no unchanged lines and no
// tests, and it quotes no error.
type Advice struct {
	Whole Proposal
	// Easing has only the changes that can make the rule `origin` ask less. No other rule is ever loosened. It has
	// only Changes and Diff.
	Easing Proposal
	// IsMasked says that a diff has had a secret taken out, so it does not apply as it is.
	IsMasked bool
}

// ErrOtherPolicy says that a policy's files are no longer those that a gate has loaded.
var ErrOtherPolicy = errors.New("the policy's files are not those of the policy in force")

// Advise works out the advice for the policy that has a fingerprint. Its errors may quote secrets, but for
// ErrOtherPolicy and ErrNoCalls.
func (l *Learner) Advise(ctx context.Context, fingerprint string) (*Advice, error) {
	original, err := yamledit.Read(l.File)
	if err != nil {
		return nil, errors.Join(ErrOtherPolicy, err)
	}
	loaded, err := l.load(original)
	if err != nil || loaded.Fingerprint != fingerprint {
		return nil, errors.Join(ErrOtherPolicy, err)
	}
	first, err := l.read(ctx, original)
	if err != nil {
		return nil, err
	}
	a, whole := new(Advice), *original
	last, made, err := l.edit(ctx, &whole, first)
	if err != nil {
		return nil, err
	}
	if err := a.Whole.describe(first, last, made); err != nil {
		return nil, err
	}
	for _, c := range last.leftOut {
		a.Whole.Notes = append(a.Whole.Notes,
			fmt.Sprintf("Left out (%s): `tollbar learn --ledger` says why.", c.summary))
	}
	a.Whole.Diff = a.diff(l.File, original.Text(), whole.Text())
	eased := *original
	for _, c := range l.apply(&eased, &round{changes: easing(made)}) {
		a.Easing.Changes = append(a.Easing.Changes, Change{c.summary, c.evidence, c.warning})
	}
	a.Easing.Diff = a.diff(l.File, original.Text(), eased.Text())
	return a, nil
}

// easing returns the changes that ease. It leaves out one for a tool that only another change lists.
func easing(made []change) []change {
	needsEntry := func(c change) bool {
		return slices.ContainsFunc(made, func(other change) bool { return other.lists == c.entry })
	}
	return slices.DeleteFunc(slices.Clone(made), func(c change) bool { return !c.eases || needsEntry(c) })
}

// diff compares two texts of a policy without their secrets, since a line that changes may hold more than the change.
func (a *Advice) diff(file string, before, after []byte) string {
	name := filepath.Base(file)
	masked := bareDiff(name, policy.Masked(before), policy.Masked(after))
	a.IsMasked = a.IsMasked || masked != bareDiff(name, before, after)
	return masked
}

// bareDiff returns a unified diff with no lines of context, as `diff -U0` does.
func bareDiff(name string, before, after []byte) string {
	lines := slices.Collect(strings.Lines(string(diff.Diff(name, before, name, after))))
	if len(lines) == 0 {
		return ""
	}
	var out, body strings.Builder
	out.WriteString(lines[1] + lines[2]) // the first line names a diff command
	var oldLine, newLine, removed, added int
	endHunk := func() {
		if body.Len() > 0 {
			fmt.Fprintf(&out, "@@ -%s +%s @@\n%s", hunkRange(oldLine, removed), hunkRange(newLine, added), &body)
		}
		oldLine, newLine, removed, added = oldLine+removed, newLine+added, 0, 0
		body.Reset()
	}
	for _, line := range lines[3:] {
		switch line[0] {
		case '@':
			endHunk()
			_, _ = fmt.Sscanf(line, "@@ -%d,%d +%d", &oldLine, new(int), &newLine) // the library wrote it
		case ' ':
			endHunk()
			oldLine, newLine = oldLine+1, newLine+1
		case '-':
			removed++
			body.WriteString(line)
		case '+':
			added++
			body.WriteString(line)
		case '\\': // the line before it has no end
			if body.Len() > 0 {
				body.WriteString(line)
			}
		}
	}
	endHunk()
	return out.String()
}

// hunkRange writes where some lines start, and their count. A range of none is given by the line before it.
func hunkRange(start, count int) string {
	if count == 0 {
		start--
	}
	return fmt.Sprintf("%d,%d", start, count)
}
