package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// boundary is a line of an export that is not a record. An archive's last line has only its receipt.
// The first line of what follows that archive repeats the receipt, and has the outline of all records so far.
type boundary struct {
	Outline outline `json:"pruned,omitempty"`
	Receipt string  `json:"archived,omitempty"`
}

func (b boundary) line() []byte {
	line, _ := strictjson.Marshal(b) // it holds only text and numbers
	return line
}

func parseBoundary(line []byte) (b boundary, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&b)
	return b, err == nil && !decoder.More() && b.Receipt != ""
}

// receipt is the ledger key's word that a run of records was archived, which write access to a database cannot forge.
// It is a checkpoint of the run's last record, with one more line of text.
type receipt struct {
	Checkpoint `json:"-"`
	First      int64 `json:"first"`
	// Erased has the bodies that it lacks, since the records of their erasure may be elsewhere.
	Erased []Span `json:"erased,omitempty"`
}

const receiptPrefix = "archived "

func (r receipt) extension() string {
	text, _ := strictjson.Marshal(r) // it holds only numbers
	return receiptPrefix + string(text) + "\n"
}

// parseReceipt checks no signature.
func parseReceipt(text string) (r receipt, err error) {
	if r.Checkpoint, err = parseCheckpoint(text); err != nil {
		return r, err
	}
	fields, isReceipt := strings.CutPrefix(strings.Split(text, "\n")[3], receiptPrefix)
	if !isReceipt {
		return r, errors.New("it is only a checkpoint")
	}
	err = json.Unmarshal([]byte(fields), &r)
	return r, err
}

// outline stands for a ledger's first records, as the few subtrees that cover them. The records of the ledger's keys
// and the checkpoints that hand over stay in it, so that a verifier can still follow one key to the next.
type outline []subtree

// subtree is a run of 2^Level records.
type subtree struct {
	Level    int       `json:"level"`
	Hash     tlog.Hash `json:"hash"`
	Header   string    `json:"header,omitempty"`   // of a single record, about a key of the ledger
	HandOver string    `json:"handOver,omitempty"` // a checkpoint that ends here
}

// add appends the next record, and joins subtrees as far as that hides no key.
func (o outline) add(r store.Record, h Header) outline {
	next := subtree{Hash: tlog.RecordHash(r.Header)}
	if h.Key != nil && h.Key.Verifier != "" {
		next.Header = string(r.Header)
	}
	if bytes.Count(r.Checkpoint, []byte("\n— ")) > 1 {
		next.HandOver = string(r.Checkpoint)
	}
	for len(o) > 0 && r.Number%(2<<next.Level) == 0 {
		left := o[len(o)-1]
		if left.Level != next.Level || left.Header+left.HandOver+next.Header != "" {
			break
		}
		next.Level, next.Hash = next.Level+1, tlog.NodeHash(left.Hash, next.Hash)
		o = o[:len(o)-1]
	}
	return append(o, next)
}

// frontier returns the tree that an outline stands for. It is empty if the subtrees do not fit together.
func (o outline) frontier() (f frontier) {
	for _, s := range o {
		isWrongHeader := s.Header != "" && (s.Level != 0 || s.Hash != tlog.RecordHash([]byte(s.Header)))
		if isWrongHeader || s.Level < 0 || s.Level > 60 || f.size > 1<<60 || f.size%(1<<s.Level) != 0 {
			return frontier{}
		}
		f.add(s.Level, s.Hash)
	}
	return f
}
