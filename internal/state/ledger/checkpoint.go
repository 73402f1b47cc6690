package ledger

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// heads has one entry.
const heads store.Single[head] = "checkpoint"

// ErrDamaged marks a ledger that is not as it was written.
var ErrDamaged = errors.New("the ledger is damaged, and `tollbar ledger verify` shows where")

type head struct {
	Note string    `json:"note"`
	Time time.Time `json:"time"`
}

// Checkpoint is a signed statement of a ledger's size and root hash.
type Checkpoint struct {
	Size int64
	Root tlog.Hash
	Note string    // the whole text, with its signatures
	Time time.Time // known only to the state that made it
}

// A note may have more lines of text, and signatures of witnesses.
var checkpointSyntax = lazy.Regexp(`\A.+\n([1-9][0-9]{0,17})\n(.+)\n(?:.+\n)*\n(?:— \S+ \S+\n)+`)

var trailingSpace = lazy.Regexp(`[ \t]+\n`)

// ParseCheckpoints reads one checkpoint, or several in a row. It checks no signature.
func ParseCheckpoints(text string) (all []Checkpoint, err error) {
	whole := trailingSpace().ReplaceAllString(strings.TrimSpace(text), "\n") + "\n"
	for rest := whole; rest != ""; rest = strings.TrimLeft(rest, "\n") {
		match := checkpointSyntax().FindStringSubmatch(rest)
		var root tlog.Hash
		if match != nil {
			root, err = tlog.ParseHash(match[2])
		}
		if match == nil || err != nil {
			line := 1 + strings.Count(whole[:len(whole)-len(rest)], "\n")
			return nil, fmt.Errorf("no checkpoint starts at line %d; "+
				"give the text just as `tollbar ledger checkpoint` prints it", line)
		}
		size, _ := strconv.ParseInt(match[1], 10, 64) // the pattern allows only digits
		all, rest = append(all, Checkpoint{Size: size, Root: root, Note: match[0]}), rest[len(match[0]):]
	}
	return all, nil
}

func parseCheckpoint(text string) (Checkpoint, error) {
	all, err := ParseCheckpoints(text)
	if err != nil || all[0].Note != text {
		return Checkpoint{}, errors.New("it is not in the form of a checkpoint")
	}
	return all[0], nil
}

var errWrongSignature = errors.New("its signature is wrong")

// signers returns those of the keys that have signed.
func (c Checkpoint) signers(keys []NoteKey) (signed []NoteKey, err error) {
	for _, key := range keys {
		opened, err := note.Open([]byte(c.Note), note.VerifierList(key))
		if _, unsigned := errors.AsType[*note.UnverifiedNoteError](err); unsigned {
			continue
		}
		if err == nil {
			_, err = base64.StdEncoding.Strict().DecodeString(opened.Sigs[0].Base64)
		}
		if err != nil || !strings.HasPrefix(c.Note, key.origin+"\n") {
			return nil, errWrongSignature
		}
		signed = append(signed, key)
	}
	if len(signed) == 0 {
		return nil, fmt.Errorf("it is from the ledger %.60q, and signed with a key that is not known here",
			c.Note[:strings.IndexByte(c.Note, '\n')])
	}
	return signed, nil
}

// Latest returns the state's newest checkpoint. Its size is 0 if there is none.
func Latest(r store.Reader) (Checkpoint, error) {
	h, found, err := heads.Get(r)
	if !found {
		return Checkpoint{}, err
	}
	c, err := parseCheckpoint(h.Note)
	if err != nil {
		return c, fmt.Errorf("%w: its latest checkpoint cannot be read", ErrDamaged)
	}
	c.Time = h.Time
	return c, nil
}

// CheckLatest is Latest, but fails if the tree has another root. It reads only a few hashes.
func CheckLatest(r store.View) (Checkpoint, error) {
	c, err := Latest(r)
	if err != nil {
		return c, err
	}
	return c, newTree(r).check(c)
}

// Signer signs checkpoints. It is a note.Signer.
type Signer struct {
	NoteKey
	With func(message []byte) ([]byte, error)
}

// Sign signs a note's text.
func (s Signer) Sign(message []byte) ([]byte, error) { return s.With(message) }

// Sign returns a checkpoint of at least size records, unless they contradict
// the latest. If that is large enough, one signer is not asked to sign again.
func Sign(ctx context.Context, s store.Store, size int64, signers ...note.Signer) (c Checkpoint, err error) {
	state := s.View(ctx)
	t := newTree(state)
	before, err := CheckLatest(state)
	if err != nil || before.Size >= size && len(signers) == 1 {
		return before, err
	}
	c.Size = max(size, before.Size)
	if c.Root, err = tlog.TreeHash(c.Size, t); err != nil {
		return c, err
	}
	if err := t.checkGrowth(before, c); err != nil { // kept nodes could have been planted
		return c, err
	}
	if c.Note, err = c.sign("", signers...); err != nil {
		return c, err
	}
	c.Time = state.Now().UTC()
	// The sync covers the records too. Without it, a loss of power could take
	// back records that a published checkpoint holds.
	return c, s.Update(ctx, store.Synced, func(tx store.Tx) error {
		newest, err := Latest(tx)
		if err != nil || newest.Size >= c.Size && len(signers) == 1 { // it must not replace a hand-over
			return err
		}
		if newest.Size <= c.Size {
			err = heads.Put(tx, head{c.Note, c.Time})
		}
		return errors.Join(err, t.save(tx), tx.Seal(c.Size, []byte(c.Note)))
	})
}

// sign returns a signed note of the size and root, and of any further lines.
func (c Checkpoint) sign(extension string, signers ...note.Signer) (string, error) {
	text := fmt.Sprintf("%s\n%d\n%s\n%s", signers[0].Name(), c.Size, c.Root, extension)
	signed, err := note.Sign(&note.Note{Text: text}, signers...)
	return string(signed), err
}

// checkGrowth fails unless the later root covers the same first records as the earlier one.
func (t *tree) checkGrowth(earlier, later Checkpoint) error {
	if earlier.Size == 0 {
		return nil
	}
	proof, err := tlog.ProveTree(later.Size, earlier.Size, t)
	if err == nil && tlog.CheckTree(proof, later.Size, later.Root, earlier.Size, earlier.Root) != nil {
		err = fmt.Errorf("%w: its tree does not grow from its latest checkpoint", ErrDamaged)
	}
	return err
}

// check fails unless the tree has the root that a checkpoint signed.
func (t *tree) check(c Checkpoint) error {
	if c.Size == 0 {
		return nil
	}
	if last, err := t.state.LastRecord(); err != nil {
		return err
	} else if last < c.Size {
		return fmt.Errorf("%w: its last records are missing", ErrDamaged)
	}
	root, err := tlog.TreeHash(c.Size, t)
	if err == nil && root != c.Root {
		err = fmt.Errorf("%w: its records contradict its latest checkpoint", ErrDamaged)
	}
	return err
}
