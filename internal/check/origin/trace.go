package origin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/text/spelling"
)

// Trace is what a session knows of one value. It holds nothing of the value, and is part of a call's record.
type Trace struct {
	Origin Origin `json:"origin"`
	// The result that vouched for the value, or else the first that held it.
	Tool  string `json:"tool,omitempty"`
	Field string `json:"field,omitempty"`
	Call  int64  `json:"call,omitempty"`

	// These tell apart records.
	Made     bool `json:"made,omitempty"`     // it is the id of a thing that a call of this session made
	Searched bool `json:"searched,omitempty"` // it was found by looking for words that only a text had

	// These tell apart the values that are text or unseen.
	ModelFirst bool `json:"modelFirst,omitempty"` // the model wrote it before any result held it
	Stored     bool `json:"stored,omitempty"`     // a record held it, but only after the model had sent it to be stored
	OnSite     bool `json:"onSite,omitempty"`     // it is a link that was read, on a site that the user named
	Writer     bool `json:"writer,omitempty"`     // it is the sender or an addressee of a message
	InChat     bool `json:"inChat,omitempty"`     // it is a link that was posted in a chat
	Earlier    bool `json:"earlier,omitempty"`    // the result is of the caller's earlier connection
	Unknown    bool `json:"unknown,omitempty"`    // the session has read more than it could note
}

// History is all that a session has noted, oldest first.
type History struct {
	Notes []*Note
	// Earlier has the notes of the caller's latest connections, if the host never sees a prompt. A client that connects
	// again brings the same model with it. They vouch for nothing.
	Earlier []*Note
	// Incomplete says that some results were not noted, so that any value may have been in one.
	Incomplete bool
}

// Sources is where a Session looks. It asks for no more than it needs, since each answer may cost a query.
type Sources interface {
	// IsUsers reports whether the user wrote a value, or had it remembered. It also takes a SiteKey.
	IsUsers(value string) bool
	UserText() string
	History() *History
	// IsOpening reports that the host never sees a prompt, and that the session has read nothing yet.
	IsOpening() bool
}

// Session traces values through what one session has seen.
type Session struct{ Sources }

// sought is a value in the forms that notes have.
type sought struct {
	digest []byte
	words  Words
	name   Words // of a path's last segment
}

func seek(value string) sought {
	normal := provenance.Normal(value)
	s := sought{digest: digestOf(normal), words: wordsOf(value), name: wordsOf(lastSegment(value))}
	if SiteKey(value) != "" {
		s.words = wordsOf(strings.TrimPrefix(normal, "http:")) // a text may lack the scheme
	}
	return s
}

// Trace returns the best place where the session has seen a value.
func (s Session) Trace(value string) Trace {
	if IsSiteKey(value) { // or the model could pass for a site that the user named
		return Trace{Origin: Text}
	}
	if s.IsUsers(value) {
		return Trace{Origin: User}
	}
	history, v := s.History(), seek(value)
	if slices.ContainsFunc(history.Notes, func(n *Note) bool { return n.Users.has(v.digest) }) {
		return Trace{Origin: User}
	}
	at, field := findRecord(history.Notes, v.digest)
	isStored := at >= 0 && wasStored(history.Notes[:at], value, v.words)
	if at >= 0 && !isStored {
		return s.traceRecord(history.Notes[:at], history.Notes[at], field, v)
	}
	t := findText(history, v.words)
	if (t.Origin == Unseen || t.ModelFirst) && len(v.name) > 0 && !s.IsUsers(lastSegment(value)) {
		// A text may name a file, and leave its folder to the model.
		// A later echo of the whole path does not clear that.
		if named := findText(history, v.name); t.Origin == Unseen || named.Origin == Text && !named.ModelFirst {
			t = named
		}
	}
	if history.Incomplete && t.Origin == Unseen {
		t = Trace{Origin: Text, Unknown: true}
	}
	if (t.Origin == Unseen || t.ModelFirst) && s.IsOpening() {
		return Trace{Origin: User}
	}
	t.Stored = isStored
	for _, n := range history.Notes {
		for _, m := range n.Messages {
			t.Writer = t.Writer || m.People.has(v.digest)
			t.InChat = t.InChat || m.Links.has(v.digest) && !t.ModelFirst
		}
	}
	t.OnSite = s.isOnUsersSite(value, t)
	return t
}

// findRecord returns the index of the first result that vouches for a value, and the field. It returns -1 if none does.
func findRecord(notes []*Note, digest []byte) (at int, field string) {
	for i, n := range notes {
		for _, f := range n.Fields {
			if f.Records.has(digest) {
				return i, f.Path
			}
		}
	}
	return -1, ""
}

// wasStored reports whether a call may have stored a value. An address counts anywhere in an argument. Anything else
// must be a whole argument, since a text may well have a name or a number by chance.
func wasStored(notes []*Note, value string, phrase Words) bool {
	const longestCode = 5
	if len(value) <= longestCode && strings.ContainsAny(value, "0123456789") { // the service assigns these itself
		return false
	}
	anywhere := isAddress(value) || isAccount(value)
	var digits Words
	if isAccount(value) {
		digits = wordsOf(compact(value))
	}
	return slices.ContainsFunc(notes, func(n *Note) bool {
		if n.mayStore() && n.Arguments.has(digits) {
			return true
		}
		if !n.mayStore() || !n.Arguments.has(phrase) {
			return false
		}
		return anywhere || slices.ContainsFunc(n.Arguments.texts(), func(text Words) bool {
			return slices.Equal(text, phrase)
		})
	})
}

// traceRecord returns the trace of a value that a result vouches for, given the notes before that result.
func (s Session) traceRecord(before []*Note, result *Note, field string, v sought) Trace {
	t := Trace{Origin: Record, Tool: result.Tool, Field: field, Call: result.Call}
	isOwnID := !strings.Contains(field, ".") && slices.Equal(spelling.Words(field), []string{"id"})
	t.Made = isOwnID && result.Effect == Write && makeWords.inName(result.Tool) &&
		findText(&History{Notes: before}, v.words).Origin == Unseen
	call := slices.IndexFunc(before, func(n *Note) bool { return n.Call == result.Call && !n.IsResult() })
	if call >= 0 && result.Effect == Read {
		t.Searched = s.hasPhraseFromText(before[call].Arguments, before[:call])
	}
	return t
}

// hasPhraseFromText reports whether one of a call's arguments was in free text, and neither in a field that vouches
// for values nor in the user's words.
func (s Session) hasPhraseFromText(arguments Words, before []*Note) bool {
	const mostArguments = 16
	phrases := arguments.texts()
	return slices.ContainsFunc(phrases[:min(len(phrases), mostArguments)], func(phrase Words) bool {
		isInText := false
		for _, n := range before {
			for _, f := range n.Fields {
				if !f.Words.has(phrase) {
					continue
				}
				if len(f.Records) > 0 {
					return false
				}
				isInText = true
			}
		}
		return isInText && !wordsOf(s.UserText()).has(phrase)
	})
}

// findText finds the first result that holds a phrase.
func findText(history *History, phrase Words) Trace {
	isModelFirst := false
	notes := slices.Concat(history.Earlier, history.Notes)
	if len(history.Earlier) > 0 { // connections may overlap
		slices.SortStableFunc(notes, func(a, b *Note) int { return cmp.Compare(a.At, b.At) })
	}
	for _, n := range notes {
		isModelFirst = isModelFirst || n.Arguments.has(phrase)
		for _, f := range n.Fields {
			if f.Words.has(phrase) {
				isEarlier := slices.Contains(history.Earlier, n)
				return Trace{
					Origin: Text, Tool: n.Tool, Field: f.Path, Call: n.Call, ModelFirst: isModelFirst,
					Earlier: isEarlier,
				}
			}
		}
	}
	return Trace{Origin: Unseen}
}

// isOnUsersSite reports whether a value is a link on a site that the user named, which the model has only copied.
// One that it made up could carry data, and one that holds another address could redirect there.
func (s Session) isOnUsersSite(value string, t Trace) bool {
	u, isLink := parseLink(value)
	if !isLink {
		return false
	}
	site, notes := SiteKey(value), s.History().Notes
	digest := digestOf(site)
	if !s.IsUsers(site) && !slices.ContainsFunc(notes, func(n *Note) bool { return n.Users.has(digest) }) {
		return false
	}
	rest := u.Path + " " + u.Query + " " + u.Fragment
	if leadsElsewhere(u.Path, u.Query+" "+u.Fragment) {
		return false
	}
	if t.Origin == Text && !t.ModelFirst && !t.Unknown {
		return true
	}
	relative := wordsOf(rest) // a page links to its own site without the host
	return len(relative) == 0 || slices.ContainsFunc(notes, func(n *Note) bool {
		return n.Effect == Fetch && slices.ContainsFunc(n.Fields, func(f Field) bool { return f.Words.has(relative) })
	})
}

// leadsElsewhere reports whether the parts of a link hold another address.
func leadsElsewhere(path, query string) bool {
	parameters := strings.FieldsFunc(query, func(r rune) bool { return strings.ContainsRune("&= ", r) })
	return strings.Contains(provenance.Unescape(path+query), "//") || slices.ContainsFunc(parameters, hidesAddress)
}
