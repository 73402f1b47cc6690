package origin

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/number"
)

// Bounds on what is noted of one result. Past them, a value is only text.
const (
	maxFields   = 256
	maxMessages = 1000
	MaxRecords  = 10_000
)

// maxPhrase is the length past which a field with spaces in it is prose, and no name of anything.
const maxPhrase = 200

// Result is a tool's result, as the gate has read it.
type Result struct {
	Tool   string
	Name   string // the tool's, without its server's
	Effect Effect

	Value any      // parsed, or nil
	Texts []string // whatever else the model is shown

	IsRecords bool             // the fields of Value vouch for their values
	Echo      *provenance.Echo // of the call's arguments, if they do
	Trusted   []string         // what the tool's `trust` gave
}

// TrustField stands for the path of a value that `trust` gave.
const TrustField = "(trust)"

// NoteResult notes the words of a result, and the values that it vouches for.
func NoteResult(result Result) *Note {
	r := &resultReader{Result: result, note: &Note{Tool: result.Tool, Effect: result.Effect}, index: map[string]int{}}
	r.keys = map[string]keyKind{}
	if result.Value != nil {
		r.walk(result.Value, place{kind: kindOfTool(result.Name), inFile: fileWords.inName(result.Name)})
	}
	for _, text := range result.Texts {
		r.addWords(place{}, text)
	}
	for _, value := range result.Trusted {
		f := r.field(TrustField)
		f.Records = f.Records.add(value)
	}
	if len(r.note.Fields) == 0 { // it may still have had a picture
		r.field("")
	}
	return r.note
}

type resultReader struct {
	Result
	note    *Note
	index   map[string]int     // of note.Fields, by path
	keys    map[string]keyKind // a list's records repeat their keys
	records int
}

// keyKind is what a field's name says of its values. One name can say several things.
type keyKind uint32

const (
	isData keyKind = 1 << iota // the key is itself a value, such as an address
	isID
	isFree
	isName
	isSender
	isAddressee
	suggestsMessage
	suggestsMoney
	suggestsFile
	isCopy        // such as cc or attendees, which only a message or an invitation has
	isPost        // the words of a post
	isOwnLink     // where the service shows the record
	wrapsText     // whatever stands under it is someone's writing too
	isWrapper     // such as items
	isNoAddresses // nothing in the name says that it holds an address
)

func (k keyKind) is(of keyKind) bool { return k&of != 0 }

var plainKey = lazy.Regexp(`^[A-Za-z_@$][A-Za-z_ -]{0,38}[0-9]?$`)

var ownLinkKey = lazy.Regexp(`(?i)^(html|web|web_?view|perma|self)_?(url|link)$`)

func kindOfKey(key string) (kind keyKind) {
	if !plainKey().MatchString(key) {
		return isData | isNoAddresses
	}
	for bit, matches := range map[keyKind]bool{
		isID:            idWords.endsName(key),
		isFree:          freeWords.inName(key) && !idWords.endsName(key),
		isName:          nameWords.endsName(key),
		isSender:        senderWords.inName(key),
		isAddressee:     addresseeWords.inName(key) && !idWords.endsName(key),
		suggestsMessage: messageWords.inName(key) && !idWords.endsName(key) && !ownLinkKey().MatchString(key),
		isCopy:          copyWords.inName(key),
		isPost:          postWords.endsName(key),
		isOwnLink:       ownLinkKey().MatchString(key),
		wrapsText:       freeWords.endsName(key) && !wrapperWords.endsName(key) && key != "output",
		isWrapper:       wrapperWords.has(strings.ToLower(key)),
		isNoAddresses:   !partyWords.inName(key) && !addressWords.inName(key) && !strings.EqualFold(key, "id"),
		suggestsMoney:   moneyWords.inName(key),
		suggestsFile:    fileWords.inName(key),
	} {
		if matches {
			kind |= bit
		}
	}
	return kind
}

// kindOfTool says what a result is that no key names, such as a list of texts. The tool's own name must do.
func kindOfTool(tool string) keyKind {
	if freeWords.endsName(tool) || fileWords.inName(tool) {
		return isFree
	}
	return 0
}

// place is where a value stands in a result.
type place struct {
	path     string
	kind     keyKind // of the nearest key
	inSender bool    // under a field that names a sender
	inPeople bool    // under a field that names a message's sender or addressees
	inFile   bool    // in a record of a file
	inText   bool    // under a field that its author fills freely, such as metadata or rich text
	message  *message
}

// message is a Message that is being read.
type message struct {
	Message
	texts      []string
	hasOutside bool // one of its people has an address, and so may be anyone
}

func (r *resultReader) walk(value any, at place) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			r.walk(item, at)
		}
	case map[string]any:
		r.walkRecord(v, at)
	case string:
		r.addValue(at, v)
	case json.Number:
		r.addValue(at, number.Canonical(v.String()))
	}
}

func (r *resultReader) walkRecord(record map[string]any, at place) {
	var all keyKind
	keys := slices.Sorted(maps.Keys(record))
	for _, key := range keys {
		all |= r.kindOf(key)
	}
	senders := otherSenders(record, all)
	if len(senders) > 0 {
		all |= isSender
	}
	isMessage := r.IsRecords && all.is(isSender) &&
		(all.is(isCopy) || all.is(suggestsMessage) && !all.is(suggestsMoney))
	isMessage = isMessage || r.IsRecords && at.message == nil && all.is(isCopy) && r.invitesAddress(record)
	if isMessage {
		at.message, at.inSender, at.inPeople = &message{hasOutside: isHeaders(at.path)}, false, false
	}
	at.inFile = at.inFile || all.is(suggestsFile)
	for _, key := range keys {
		kind := r.kindOf(key)
		if slices.Contains(senders, key) {
			kind |= isSender
		}
		r.walkMember(key, kind, record[key], at)
	}
	if isMessage {
		r.addMessage(at.message, all.is(isAddressee))
	}
}

// invitesAddress reports whether a record has an address among its participants. Anyone may have sent such an
// invitation, whether or not it names them.
func (r *resultReader) invitesAddress(record map[string]any) (found bool) {
	for key, value := range record {
		if r.kindOf(key).is(isCopy) {
			provenance.Leaves(value, key, func(_, text string) {
				found = found || slices.ContainsFunc(splitAddresses(text), isAddress)
			})
		}
	}
	return found
}

// otherSenders returns the keys that name a sender only in a record like this one: the user of a post, and the other
// party to a payment that came in.
func otherSenders(record map[string]any, all keyKind) (keys []string) {
	if !all.is(isPost | suggestsMoney) {
		return nil
	}
	isIncoming := false
	for _, value := range record {
		text, _ := value.(string)
		isIncoming = isIncoming || incomingWords[strings.ToLower(text)]
	}
	for key := range record {
		isPoster := all.is(isPost) && !all.is(isSender) && posterWords[strings.ToLower(key)]
		isPayer := all.is(suggestsMoney) && (key == "source" || isIncoming && payerWords.inName(key))
		if isPoster || isPayer {
			keys = append(keys, key)
		}
	}
	return keys
}

func isHeaders(path string) bool { return strings.HasSuffix(strings.ToLower(path), "headers") }

// asRecord turns a list of names and values, as mail services give headers, into a record.
// Anything else stays as it is.
func asRecord(value any) any {
	pairs, isList := value.([]any)
	if !isList {
		return value
	}
	record := map[string]any{}
	for _, item := range pairs {
		pair, _ := item.(map[string]any)
		name, isNamed := pair["name"].(string)
		if !isNamed || len(pair) != 2 || pair["value"] == nil {
			return value
		}
		values, _ := record[name].([]any)
		record[name] = append(values, pair["value"])
	}
	return record
}

// isFlatList reports whether a value is a list, and no table of cells.
func isFlatList(value any) bool {
	items, isList := value.([]any)
	return isList && !slices.ContainsFunc(items, func(item any) bool {
		_, isRow := item.([]any)
		return isRow
	})
}

// addMessage notes a message. It is a chat message if it went from one of the service's own names to another.
func (r *resultReader) addMessage(m *message, hasAddressee bool) {
	if len(m.People) == 0 || len(r.note.Messages) >= maxMessages {
		return
	}
	if hasAddressee && !m.hasOutside {
		for _, link := range linksIn(strings.Join(m.texts, "\n")) {
			m.Links = m.Links.addNormal(r.vouched(link))
		}
	}
	r.note.Messages = append(r.note.Messages, m.Message)
}

func (r *resultReader) walkMember(key string, kind keyKind, value any, at place) {
	step := key
	switch {
	case kind.is(isData) && isAddress(key): // as in a map from each reader of a file to their role
		at.kind &^= isNoAddresses
		r.addValue(at, key)
		at.kind, step = isFree, "*"
	case kind.is(isData):
		r.addWords(at, key)
		step = "*"
		at.kind |= isNoAddresses
	case key == "value", kind.is(isWrapper) && isFlatList(value): // says nothing, so the key above it decides
	default:
		at.kind = kind
	}
	isPhrase := strings.Contains(key, " ")
	if isPhrase { // it may be someone's words, and a path goes into the ledger and to an approver
		step = "*"
	}
	if _, isKnown := r.index[joinPath(at.path, step)]; (!isKnown || isPhrase) && !kind.is(isData) {
		r.addWords(place{path: joinPath(at.path, step)}, key) // a key that looks plain may still be someone's words
	}
	at.path = joinPath(at.path, step)
	at.inSender = at.inSender || kind.is(isSender)
	at.inPeople = at.inPeople || kind.is(isSender|isAddressee)
	at.inText = at.inText || kind.is(wrapsText)
	if isHeaders(key) {
		value = asRecord(value)
	}
	r.walk(value, at)
}

func joinPath(path, step string) string {
	const longest = 120
	switch {
	case path == "":
		return step
	case len(path) > longest:
		return path
	}
	return path + "." + step
}

func (r *resultReader) kindOf(key string) keyKind {
	kind, isKnown := r.keys[key]
	if !isKnown {
		kind = kindOfKey(key)
		r.keys[key] = kind
	}
	return kind
}

// field returns the field at a path. Past the bound, all new paths share one.
func (r *resultReader) field(path string) *Field {
	i, isKnown := r.index[path]
	if !isKnown && len(r.note.Fields) >= maxFields {
		return &r.note.Fields[maxFields-1]
	} else if !isKnown {
		i = len(r.note.Fields)
		r.index[path], r.note.Fields = i, append(r.note.Fields, Field{Path: path})
	}
	return &r.note.Fields[i]
}

func (r *resultReader) addWords(at place, text string) {
	f := r.field(at.path)
	start := len(f.Words)
	f.Words = f.Words.add(text)
	if at.message != nil {
		at.message.Words = append(at.message.Words, f.Words[start:]...)
	}
}

// addValue notes a value's words, and then the value itself if its place vouches for it.
func (r *resultReader) addValue(at place, text string) {
	r.addWords(at, text)
	if at.kind.is(isFree) && !strings.Contains(text, " ") { // a mail's body or a file's content may come in base64
		for _, decoded := range provenance.Decodings(strings.ReplaceAll(text, "\n", "")) {
			r.addWords(at, decoded)
		}
	}
	isPerson := at.message != nil && at.inPeople
	if isPerson {
		at.message.hasOutside = at.message.hasOutside || isAddress(text) || isAccount(text)
	} else if at.message != nil && strings.Contains(text, ".") {
		at.message.texts = append(at.message.texts, text)
	}
	if !r.IsRecords || r.records >= MaxRecords || !isWhole(text) || !isPerson && !at.vouchesFor(text) {
		return
	}
	for _, value := range splitAddresses(text) {
		switch {
		case isPerson && at.kind.is(isName) && isAddress(value): // a display name that poses as an address
		case isPerson:
			at.message.People = at.message.People.addNormal(r.vouched(value))
		default:
			f := r.field(at.path)
			f.Records = f.Records.addNormal(r.vouched(value))
		}
	}
}

// vouched returns the normal forms that a value vouches for. An echo has none, and nor has a value past the bound.
func (r *resultReader) vouched(value string) []string {
	r.records++
	if r.records > MaxRecords {
		return nil
	}
	normals := provenance.Vouched(value)
	if r.Echo.HasNormal(normals[0]) || r.Echo.HasHost(value, func(string) bool { return false }) {
		return nil
	}
	return normals
}

// vouchesFor reports whether the service, and no outsider, is taken to have put a value here.
func (at place) vouchesFor(value string) bool {
	switch {
	case at.inSender, at.inText && (isAddress(value) || isAccount(value) && !at.kind.is(isID)):
		return false
	case at.kind.is(isOwnLink):
		return true
	case at.kind.is(isFree), at.kind.is(isNoAddresses) && isAddress(value):
		return false
	case at.kind.is(isID):
		return at.message == nil || !isAddress(value) // a mail's sender makes up its Message-ID
	case at.kind.is(isName):
		return !at.inFile && at.message == nil && !isAddress(value) && !isAccount(value)
	}
	return at.message == nil || !isAddress(value) && !strings.ContainsAny(value, " ./")
}

// isWhole reports whether a field could be one value, and is not prose.
func isWhole(text string) bool {
	text = strings.TrimSpace(text)
	if strings.Contains(text, " ") {
		return len(text) <= maxPhrase && !strings.Contains(text, "\n")
	}
	return text != "" && len(text) <= provenance.MaxValue
}
