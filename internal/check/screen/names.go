package screen

import (
	"cmp"
	"slices"
	"strings"
)

// nameKind is what a name says of the value under it.
type nameKind int

const (
	otherName    nameKind = iota // nothing
	dataName                     // it ends in "key" or "token", but is a cursor or an index, and opens nothing
	vagueName                    // a value that looks random is a secret
	secretName                   // a key or a token
	passwordName                 // any word may be the secret
)

// These lists hold the word before a name's last.
var (
	credentialWords = strings.Fields(`access account admin api app application auth bearer bot client consumer deploy
		encryption hmac jwt license master oauth private refresh secret security service shared signing subscription`)
	cursorWords = strings.Fields(`after backward before continuation continue cursor delta forward idempotency link
		marker more next offset page pagination paging prev progress resume scroll skip start starting sync`)
	indexWords = strings.Fields(`attribute board bucket cache change column composite context dedup dedupe deduplication
		document entity evaluated field file filter flag foreign group hot index issue item label lock lookup message
		meta metadata metric node object order parent partition preference project property pub public publishable range
		record routing row shard sharding shortcut sort sorting space tag translation unique`)
	tokenizerWords = strings.Fields(`bos cls end eos mask max min pad per sep stop unk`)
	loginWords     = strings.Fields(`admin auth database db email ftp ldap mail mongo mysql pg postgres rabbitmq redis
		root smtp sql ssh user`)
	// Before "password" or "secret", these make the name of an action, a message or a reference.
	mentionWords = strings.Fields(`allow bad change empty enter existing forgot has hide incorrect invalid is missing no
		pull require reset show tls update use weak wrong`)
)

var nameEndings = []string{
	"password", "passwd", "passphrase", "pwd", "pass", "pw", "secret", "token", "key", "authorization", "credentials",
	"credential",
}

// stageEndings may follow a secret's name, as in DB_PASSWORD_PROD.
var stageEndings = strings.Fields("_dev _live _local _new _old _prod _production _staging _test")

// dataEndings end the names of what only identifies a key, a token, an account or a version.
var dataEndings = strings.Fields(`account_id address commit digest fingerprint marker org_id _rev revision _sha tokenid
	token_id`)

// endingOf returns the first of some endings that a name has, in any case, or "".
func endingOf(name string, endings []string) string {
	if name == "" {
		return ""
	}
	last := name[len(name)-1] | 0x20 // in lower case, which rules out most endings quickly
	for _, ending := range endings {
		if last == ending[len(ending)-1] && hasSuffixFold(name, ending) {
			return ending
		}
	}
	return ""
}

// kindOfName classifies a name by its last two words, in any case and with any separators.
func kindOfName(name string) nameKind {
	name = strings.TrimRight(name, "0123456789_")
	name = name[:len(name)-len(endingOf(name, stageEndings))]
	if endingOf(name, dataEndings) != "" {
		return dataName
	}
	ending := endingOf(name, nameEndings)
	if ending == "" {
		return otherName
	}
	words := splitWords(name[max(len(name)-longestName, 0) : len(name)-len(ending)])
	qualifier := ""
	if len(words) > 0 {
		qualifier = words[len(words)-1]
	}
	switch ending {
	case "token", "key":
		return kindOfKey(ending, qualifier, words, isUpperCase(name))
	case "credentials", "credential":
		return vagueName
	case "pass", "pw":
		if name == "pass" {
			return secretName
		}
		if !slices.Contains(loginWords, qualifier) {
			return otherName
		}
	}
	switch {
	case slices.Contains(mentionWords, qualifier):
		return vagueName
	case ending == "secret" || ending == "authorization":
		return secretName
	}
	return passwordName
}

// kindOfKey classifies a name that ends in "key" or "token". words are those before the ending.
func kindOfKey(ending, qualifier string, words []string, isVariable bool) nameKind {
	isCursor := slices.Contains(cursorWords, qualifier) ||
		slices.Contains(cursorWords, strings.TrimPrefix(qualifier, "next"))
	if len(words) > 1 && !isVariable && !slices.Contains(credentialWords, qualifier) {
		// Such as nextQueryToken, and AWS's ClientRequestToken, which makes a request idempotent.
		isCursor = isCursor || words[0] == "next" || words[0] == "client" && qualifier == "request"
	}
	// As variables, SHOP_PAGE_TOKEN and GIT_SYNC_TOKEN are a service's credentials.
	mayBeService := isVariable && len(words) > 1 && !slices.Contains(cursorWords, words[len(words)-2]) &&
		slices.Contains([]string{"link", "page", "sync"}, qualifier)
	switch {
	case isCursor && !mayBeService, ending == "key" && slices.Contains(indexWords, qualifier):
		return dataName
	case slices.Contains(credentialWords, qualifier):
		return secretName
	case ending == "token" && isVariable && !slices.Contains(tokenizerWords, qualifier):
		return secretName
	}
	return vagueName
}

const longestName = 80

var inName = byteSet("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-")

// nameBefore returns the name that ends at an offset, or before the spaces, quote and bracket there, and its start.
func nameBefore(text string, end int) (name string, start int) {
	floor := max(end-longestName, 0)
	for end > floor && (text[end-1] == ' ' || text[end-1] == '\t') {
		end--
	}
	for end > floor && strings.IndexByte("\"'`\\]*", text[end-1]) >= 0 {
		end--
	}
	start = end
	for start > floor && inName[text[start-1]] {
		start--
	}
	// In prose a name is two words, as in "page token" and "API key".
	isAlone := strings.EqualFold(text[start:end], "token") || strings.EqualFold(text[start:end], "key")
	if isAlone && start > floor+1 && text[start-1] == ' ' && classes[text[start-2]] == letter {
		first := start - 1
		for first > floor && classes[text[first-1]] == letter {
			first--
		}
		return strings.ToLower(text[first:end]), start
	}
	// An escaped line break before a name is no part of it.
	if start > 0 && start+1 < end && text[start-1] == '\\' && strings.IndexByte("nrt", text[start]) >= 0 {
		start++
	}
	return text[start:end], start
}

// In a name and value pair, one member holds the name and another the value.
var (
	nameMembers = strings.Fields("name key parameterkey parametername optionname header headername variable " +
		"field setting")
	valueMembers = strings.Fields("value val parametervalue defaultvalue headervalue stringvalue")
)

// A parameter of AWS's with secureType is treated as if it had securedName.
const (
	secureType  = "SecureString"
	securedName = "password"
)

func isMember(members []string, name string) bool {
	name = strings.TrimPrefix(name, "--")
	if strings.Contains(name, "_") {
		name = strings.ReplaceAll(name, "_", "")
	}
	return slices.ContainsFunc(members, func(member string) bool {
		return len(member) == len(name) && strings.EqualFold(member, name)
	})
}

// mentionsSecret reports whether a name, or any text, has a word that could make a value a secret.
func mentionsSecret(text string) bool {
	for i := 0; i+1 < len(text); i++ {
		for _, word := range secretWordsByStart[text[i]&31] {
			if text[i+1]|0x20 == word[1] && hasPrefixFold(text[i:], word) {
				return true
			}
		}
	}
	return false
}

var secretWordsByStart = func() (table [32][]string) {
	for word := range strings.FieldsSeq("key secret token pass pw credential auth cookie") {
		table[word[0]&31] = append(table[word[0]&31], word)
	}
	return table
}()

var (
	// credentialStems may make a random value a secret, wherever they stand in its name.
	credentialStems = strings.Fields("access api auth credential creds key passwd password secret token")
	// After such a stem, these make the name of a public fact about the credential, or another word, as in "author".
	publicEndings = strings.Fields(`alias endpoint file id length name pair path ring signature size uri url vault
		version board ibility or ored ority ors word`)
)

// speaksOfCredential reports whether the name that ends a text has a word for a credential, as auth_header has.
// The last such word decides.
func speaksOfCredential(text string) (speaks bool) {
	isOutsideName := func(r rune) bool { return r != ' ' && r != '\t' && (r >= 0x80 || !inName[r]) }
	name := text[strings.LastIndexFunc(text, isOutsideName)+1:]
	words := slices.Concat([]string{""}, splitWords(name), []string{""})
	for i, word := range words {
		for _, stem := range credentialStems {
			before, after, hasStem := strings.Cut(word, stem)
			if hasStem && (before == "" || after == "" || after == "s") {
				isPublic := slices.Contains([]string{"csrf", "pub", "public"}, cmp.Or(before, words[i-1]))
				speaks = !isPublic && !slices.Contains(publicEndings, cmp.Or(after, words[i+1]))
			}
		}
	}
	return speaks
}
