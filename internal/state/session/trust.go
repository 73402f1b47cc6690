package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// userWords is all of a session's prompts.
const userWords part[string] = "said"

var (
	// vouchers has the tools that gave a value, by its digest.
	vouchers  = store.Table[[]string]{Name: "trusted_values", Parent: sessions.Name}
	sightings = store.Table[sighting]{Name: "sightings", Parent: sessions.Name} // by their order
)

// What one session keeps. Past these, a value is not trusted or not explained.
const (
	maxUserWords = 256 << 10
	MaxVouched   = 10_000
	maxSightings = 200
)

const maskedPrefix = "masked#"

// FromUser is the source that stands for the user's own words.
const FromUser = "user"

// longWords is the length from which the words of a session are kept in memory.
const longWords = 512

type sighting struct {
	Tool   string              `json:"tool"`
	Call   int64               `json:"call"`
	Record int64               `json:"record"`
	Words  provenance.Sighting `json:"words"`
}

// ValueKey returns the digest under which a value is trusted.
func ValueKey(value string) string { return store.Digest(provenance.Normal(value)) }

// NoteUserWords adds a prompt to the user's words. It drops the oldest words first, and never part of one.
func NoteUserWords(tx store.Tx, e *event.Event, prompt string) error {
	s, err := Load(tx, e)
	if err != nil {
		return err
	}
	said, _, err := userWords.Get(tx, s.key)
	added := "\n\n" + prompt
	said += added
	s.Said += int64(len(added))
	if len(said) > maxUserWords {
		said = strings.TrimLeftFunc(said[len(said)-maxUserWords:], func(r rune) bool { return !unicode.IsSpace(r) })
	}
	return errors.Join(err, userWords.Put(tx, s.key, said), s.Save(tx, e))
}

// MaskedWords returns digests of the values that masking took out of a prompt, which the user wrote all the same.
func MaskedWords(prompt, masked string, m *mask.Mask) string {
	if masked == prompt {
		return ""
	}
	var digests strings.Builder
	all, left := provenance.Read(prompt), provenance.Read(masked)
	for _, normal := range all.Except(left) {
		digests.WriteString(" " + maskedPrefix + store.Digest(normal))
	}
	for _, value := range m.Hidden() { // such as a card in groups
		if all.Mentions(value) {
			digests.WriteString(" " + maskedPrefix + ValueKey(value))
		}
	}
	return digests.String()
}

// Trust says which values one session trusts.
type Trust struct {
	state  store.Reader
	event  *event.Event
	said   *provenance.Text
	recent *lru.Cache[string, *provenance.Text]

	// These are read when they are first needed.
	authorship *authorship
	links      map[string][]string // in the user's words, by site

	lookups int
	vouched map[string][]string // all that the session has, once there have been many lookups
}

// TrustOf returns what an event's session trusts. Recent keeps the words of long sessions between calls.
func TrustOf(r store.Reader, e *event.Event, recent *lru.Cache[string, *provenance.Text]) Trust {
	return Trust{state: r, event: e, recent: recent}
}

// readWords takes apart only what a long session's user has added since the last time.
func (t *Trust) readWords() (*provenance.Text, error) {
	session := Key(t.event)
	said, _, err := userWords.Get(t.state, session)
	if err != nil {
		return nil, err
	} else if len(said) < longWords {
		return provenance.Read(said), nil
	}
	earlier, _ := t.recent.Get(session)
	text := provenance.Reread(said, earlier)
	t.recent.Add(session, text)
	return text, nil
}

// vouchersOf returns the tools that gave a value. After many lookups it reads all of the session's values, so that a
// long list does not take a query for each item.
func (t *Trust) vouchersOf(value string) (tools []string, err error) {
	const manyLookups = 16
	t.lookups++
	if t.lookups <= manyLookups {
		tools, _, err = vouchers.Get(t.state, Key(t.event), ValueKey(value))
		return tools, err
	}
	if t.vouched == nil {
		t.vouched, err = vouchers.All(t.state, Key(t.event))
	}
	return t.vouched[ValueKey(value)], err
}

// Has reports whether a value came from a source: "" for any, "user", or a glob of tools.
func (t *Trust) Has(value, source string) (found bool, err error) {
	if source != FromUser {
		tools, err := t.vouchersOf(value)
		if found := slices.ContainsFunc(tools,
			func(tool string) bool { return source == "" || glob.Match(source, tool) }); found ||
			err != nil || source != "" {
			return found, err
		}
	}
	if t.said == nil {
		if t.said, err = t.readWords(); err != nil {
			return false, err
		}
	}
	if !mentions(t.said, value) {
		return false, nil
	}
	isModels, err := t.modelWroteFirst(value)
	return !isModels && err == nil, err
}

// mentions reports whether a value is in some of the user's words, even if it was masked there.
func mentions(said *provenance.Text, value string) bool {
	return said.Mentions(value) || said.Has(maskedPrefix+ValueKey(value))
}

// Origin says where the session has seen a value that a rule did not trust.
func (t *Trust) Origin(value string) string {
	tools, _ := t.vouchersOf(value) // this only explains
	if isUsers, _ := t.Has(value, FromUser); isUsers {
		return "is in the user's words, but not from the source that the rule names"
	} else if tools != nil {
		return "came from `" + tools[0] + "`, but not from the source that the rule names"
	}
	origin := "was not seen in this session's prompts or results"
	if t.said != nil && mentions(t.said, value) {
		return "is in a user's message, but the model wrote it first"
	}
	_ = sightings.Each(t.state, Key(t.event), "", func(_ string, s sighting) bool { // likewise
		field := s.Words.Field(value)
		if field != "" {
			origin = fmt.Sprintf("was first seen only in the %s of a result of `%s`, call %d", field, s.Tool, s.Call)
		}
		return field == ""
	})
	return origin
}

// KeepTrust stores what the result vouches for, and what it merely held.
func KeepTrust(
	tx store.Tx, e *event.Event, tool string, call OpenCall, vouched []string, sighted provenance.Sighting,
) error {
	if vouched == nil && len(sighted) == 0 {
		return nil
	}
	s, err := Load(tx, e)
	key := s.key
	for _, value := range vouched {
		tools, found, failure := vouchers.Get(tx, key, value)
		err = errors.Join(err, failure)
		if (found || s.Vouched < MaxVouched) && !slices.Contains(tools, tool) && len(tools) < maxToolsPerID {
			err = errors.Join(err, vouchers.Put(tx, key, value, append(tools, tool)))
			if !found {
				s.Vouched++
			}
			s.Version++
		}
	}
	if len(sighted) > 0 && s.Sightings < maxSightings {
		s.Sightings++
		err = errors.Join(err,
			sightings.Put(tx, key, fmt.Sprintf("%04d", s.Sightings), sighting{tool, call.Number, call.Record, sighted}))
	}
	return errors.Join(err, s.Save(tx, e))
}
