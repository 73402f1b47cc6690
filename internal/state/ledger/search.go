package ledger

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Search finds and counts the records that a ledger had when the search began. It is not for concurrent use.
type Search struct {
	Last   int64 // the newest record
	Pruned int64 // the last record that is in an archive

	ctx   context.Context
	view  store.View
	after int64 // no record up to this one is found

	progress   progress
	full, open []int64 // the segments that are indexed wholly, and in part
	stamps     string  // of the full segments
	unindexed  scanned
	loaded     map[term]layers
	bounds     []blockBounds // nil until they are needed
}

// layers has the records of some terms of one field. The two layers may overlap, and must not be changed.
type layers struct {
	full postings // from the full segments, which other searches share
	rest postings
}

// NewSearch begins a search of the whole ledger.
func NewSearch(ctx context.Context, view store.View) (*Search, error) {
	return SearchAfter(ctx, view, 0)
}

// SearchAfter begins a search of the records above a number, among those that have not been pruned.
func SearchAfter(ctx context.Context, view store.View, after int64) (*Search, error) {
	s := &Search{ctx: ctx, view: view, after: max(after, 0)}
	if err := s.begin(); err != nil {
		return nil, err
	}
	return s, nil
}

// begin sees what the index has, and reads the records that it lacks.
func (s *Search) begin() error {
	err := s.view.ReadTogether(func(r store.Reader) error {
		p, _, err1 := indexProgress.Get(r)
		pruning, err2 := ReadPruning(r)
		s.progress, s.Pruned = p, pruning.Through
		return errors.Join(err1, err2)
	})
	if err == nil && s.Last == 0 {
		s.Last, err = s.view.LastRecord()
	}
	s.after = max(s.after, s.Pruned)
	s.full, s.open, s.bounds, s.unindexed, s.loaded = nil, nil, nil, newScanned(), map[term]layers{}
	var stamps strings.Builder
	for number := segmentOf(s.after + 1); err == nil && number <= segmentOf(s.Last); number++ {
		state := s.progress.at(number)
		indexed, end := segmentStart(number)+state.Records, segmentStart(number+1)
		if indexed == end {
			s.full = append(s.full, number)
			stamps.WriteString(state.Stamp)
			continue
		}
		if state.Records > 0 {
			s.open = append(s.open, number)
		}
		err = s.unindexed.read(s.ctx, s.view, max(indexed, s.after), min(end, s.Last))
	}
	s.stamps = stamps.String()
	return err
}

// readIndex makes some reads of the index. If an erasure or a pruning has cleared rows that they may have needed, it
// begins the search anew and repeats them.
func (s *Search) readIndex(read func(store.Reader) error) error {
	for {
		if err := s.view.ReadTogether(read); err != nil || len(s.full)+len(s.open) == 0 {
			return err
		}
		now, _, err := indexProgress.Get(s.view)
		wasCleared := func(number int64) bool { return now.at(number).Clearings != s.progress.at(number).Clearings }
		if err != nil || !slices.ContainsFunc(slices.Concat(s.full, s.open), wasCleared) {
			return err
		}
		if err := s.begin(); err != nil {
			return err
		}
	}
}

// load puts terms into s.loaded. A term with no value stands for every value of its field.
func (s *Search) load(terms ...term) error {
	isMissing := func(t term) bool { return s.loaded[t].rest == nil }
	if !slices.ContainsFunc(terms, isMissing) {
		return nil
	}
	var found map[term]layers
	err := s.readIndex(func(r store.Reader) (err error) {
		found = map[term]layers{}
		for _, t := range terms {
			if isMissing(t) && found[t].rest == nil {
				l, failure := s.readLayers(r, t)
				found[t], err = l, errors.Join(err, failure)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	for t, l := range found {
		for value, records := range s.unindexed.fields[t.field] {
			if t.value == "" || t.value == value {
				l.rest.of(value).Or(records)
			}
		}
		if t.field != byAbout { // those are cheap to read and many, and would displace the others
			cachedTerms().Add(cacheKey{s.stamps, t}, l.full)
		}
		s.loaded[t] = l
	}
	return nil
}

func (s *Search) readLayers(r store.Reader, t term) (l layers, err error) {
	full, isCached := cachedTerms().Get(cacheKey{s.stamps, t})
	if !isCached {
		full, err = readPostings(r, s.fullWith(t), t)
	}
	rest, failure := readPostings(r, s.open, t)
	return layers{full, rest}, errors.Join(err, failure)
}

// fullWith returns the full segments that may have a term.
func (s *Search) fullWith(t term) []int64 {
	if t.field != byAbout {
		return s.full
	}
	group, _ := strconv.ParseInt(t.value, 10, 64) // aboutTerm wrote it
	call := group*aboutGroup + 1
	late, isLoaded := s.loaded[lateTerm(call)]
	followers := late.full[lateTerm(call).value]
	return slices.DeleteFunc(slices.Clone(s.full), func(number int64) bool {
		if !isLoaded || number == segmentOf(call) {
			return false
		}
		return followers == nil ||
			followers.Rank(uint64(segmentStart(number))) == followers.Rank(uint64(segmentStart(number+1)))
	})
}

// readPostings merges the rows that some segments have for a term.
func readPostings(r store.Reader, segments []int64, t term) (all postings, err error) {
	all = postings{}
	add := func(_ string, row posting) { err = errors.Join(err, row.addTo(all.of(row.Value))) }
	for _, number := range segments {
		if t.value == "" {
			failure := termRows.EachUnder(r, rowID(number), string(t.field), add)
			err = errors.Join(err, failure)
			continue
		}
		row, isFound, failure := termRows.Get(r, rowID(number), t.id())
		err = errors.Join(err, failure)
		if isFound {
			add("", row)
		}
	}
	return all, err
}

// values returns the values that either layer has.
func (l layers) values() []string {
	all := make([]string, 0, len(l.full)+len(l.rest))
	for value := range l.full {
		all = append(all, value)
	}
	for value := range l.rest {
		if l.full[value] == nil {
			all = append(all, value)
		}
	}
	return all
}

// among returns those of some records that have a value.
func (l layers) among(records *bitmap, value string) *bitmap {
	found := roaring64.New()
	if l.full[value] != nil {
		found = roaring64.And(records, l.full[value])
	}
	if l.rest[value] != nil {
		found.Or(roaring64.And(records, l.rest[value]))
	}
	return found
}

// last returns the highest of some records that has a value, or 0.
func (l layers) last(records *bitmap, value string) (last int64) {
	for _, layer := range []postings{l.full, l.rest} {
		if layer[value] == nil {
			continue
		}
		for number := range roaring64.Backward(layer[value]) {
			if records.Contains(number) {
				last = max(last, int64(number))
				break
			}
		}
	}
	return last
}

// Find returns the records that a filter chooses.
func (s *Search) Find(f Filter) (Set, error) { return s.everyNumber().where(f, anyRecord) }

// InSession returns the decisions and holds with a record's agent, caller and session. Where it lacks one, so do they.
func (s *Search) InSession(r *Record) (Set, error) {
	return s.everyNumber().where(Filter{}, sessionTerm(r))
}

// Damaged returns the records that did not match their hashes when they were indexed, or when the search read them.
func (s *Search) Damaged() (Set, error) { return s.everyNumber().where(Filter{}, damagedRecord) }

// FindOrDamaged is Find, with the damaged records too. It is for a listing that must not pass over one in silence.
func (s *Search) FindOrDamaged(f Filter) (Set, error) {
	found, err1 := s.Find(f)
	damaged, err2 := s.Damaged()
	return found.Or(damaged), errors.Join(err1, err2)
}

// Of returns the set of some numbers.
func (s *Search) Of(numbers ...int64) Set {
	records := roaring64.New()
	for _, number := range numbers {
		records.Add(uint64(number))
	}
	return Set{s, records}
}

func (s *Search) everyNumber() Set {
	records := roaring64.New()
	if s.after < s.Last {
		records.AddRange(uint64(s.after)+1, uint64(s.Last)+1)
	}
	return Set{s, records}
}
