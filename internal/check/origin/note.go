package origin

import (
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/check/provenance"
)

// Note is what a session keeps of one call or one result, as hashes. Its JSON form is part of the stored format.
type Note struct {
	Tool   string `json:"tool,omitempty"`
	Call   int64  `json:"call,omitempty"` // its number in the session
	Effect Effect `json:"effect,omitempty"`
	// At is when it was stored, in Unix nanoseconds, if the host never sees a prompt.
	// It orders several connections' notes.
	At int64 `json:"at,omitempty"`

	// Of a call.
	Arguments Words  `json:"arguments,omitempty"`
	Users     Values `json:"users,omitempty"` // its values and their sites, if they count as the user's

	// Of a result.
	Fields   []Field   `json:"fields,omitempty"`
	Messages []Message `json:"messages,omitempty"`
}

// Field is all that a result held at one path.
type Field struct {
	// Path is such as items.owner.email. A list adds no step, and a key that is data is *.
	Path    string `json:"path,omitempty"`
	Words   Words  `json:"words,omitempty"`
	Records Values `json:"records,omitempty"` // those of its values that have the origin Record
}

// Message is a record that someone wrote to others, such as a mail or a comment.
type Message struct {
	People Values `json:"people"` // its sender and its addressees, who all know its words
	Words  Words  `json:"words"`
	// Links has the links of a chat message, which only a member of the service can have posted.
	Links Values `json:"links,omitempty"`
}

// Size returns about how many bytes a note takes. Each has a fixed share, so that their number is bounded too.
func (n *Note) Size() int {
	const perNote, perPart = 256, 32
	size := perNote + len(n.Arguments) + len(n.Users)
	for _, f := range n.Fields {
		size += perPart + len(f.Path) + len(f.Words) + len(f.Records)
	}
	for _, m := range n.Messages {
		size += perPart + len(m.People) + len(m.Words) + len(m.Links)
	}
	return size
}

// IsResult reports whether the note is of something that the model has read.
func (n *Note) IsResult() bool { return len(n.Fields) > 0 }

// NoteCall notes what the model wrote in a call. Of a call that may store it, it also notes what a tool could decode.
func NoteCall(tool string, effect Effect, args map[string]any) *Note {
	n := &Note{Tool: tool, Effect: effect}
	for _, name := range slices.Sorted(maps.Keys(args)) {
		provenance.Leaves(args[name], name, func(_, text string) {
			n.Arguments = n.Arguments.add(text)
			if n.mayStore() && isAccount(text) {
				n.Arguments = n.Arguments.add(compact(text))
			}
			if n.mayStore() {
				for _, decoded := range provenance.Decodings(text) {
					n.Arguments = n.Arguments.add(decoded)
				}
			}
		})
	}
	return n
}

// mayStore reports whether a later result could give back what the call was sent.
func (n *Note) mayStore() bool { return n.Effect != Read && n.Effect != Fetch }

// maxUsers bounds the values of one call that are kept as the user's.
const maxUsers = 2 * MaxTargets

// AddUsers keeps those values of a call that count as the user's, so that they still do once the session has read.
func (n *Note) AddUsers(args map[string]any, isUsers func(value string) bool) {
	var values []string
	eachValue(args, "", func(_, text string, _ bool) {
		if len(values) < maxUsers {
			values = slices.Concat(values, splitAddresses(text), linksIn(text))
		}
	})
	for _, value := range values[:min(len(values), maxUsers)] {
		if len(value) > provenance.MaxValue || !isUsers(value) {
			continue
		}
		n.Users = n.Users.add(value)
		if site := SiteKey(value); site != "" {
			n.Users = n.Users.add(site)
		}
	}
}
