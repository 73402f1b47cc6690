package origin

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/spelling"
	"github.com/tollbar/tollbar/internal/text/wordlist"
)

// This file has the ordinary words by which fields, arguments and tools are told apart.

// vocabulary is a set of words in the singular.
type vocabulary map[string]bool

func newVocabulary(words string) vocabulary { return wordlist.Set(words) }

func (v vocabulary) has(word string) bool {
	return v[word] || v[strings.TrimSuffix(word, "s")] || v[strings.TrimSuffix(word, "es")]
}

// inName reports whether a name in snake, kebab or camel case has one of the words.
func (v vocabulary) inName(name string) bool { return slices.ContainsFunc(spelling.Words(name), v.has) }

// endsName reports whether a name's last word is one of them. That word says what the thing is, as in message_id.
func (v vocabulary) endsName(name string) bool {
	words := spelling.Words(name)
	return len(words) > 0 && v.has(words[len(words)-1])
}

// Of the fields of a result.
var (
	// A service assigns these, whatever the rest of the name says.
	idWords = newVocabulary(`id uuid guid number no sha hash oid ts sku`)

	// Whoever makes a thing writes these as they please.
	freeWords = newVocabulary(`subject title headline heading description desc body content text message msg note memo
		comment summary snippet preview excerpt abstract caption alt review feedback remark reason purpose reference ref
		remittance narrative descriptor detail label tag keyword topic location place venue agenda bio about signature
		nickname alias display query question answer reply prompt instruction observation html markdown raw header
		metadata meta custom extra annotation patch diff line output stdout stderr log error result data quote status
		filename basename path branch homepage blog website`)

	// These name whoever sent or made a thing. Anyone can become that by sending one.
	senderWords = newVocabulary(`sender from author creator organizer organiser inviter requester reporter submitter
		originator poster commenter payer debtor remitter reply by committer sharing modifying`)

	// These name the sender too, but only beside a post's words, or in a payment that came in.
	posterWords   = newVocabulary(`user username`)
	postWords     = newVocabulary(`body text comment`)
	payerWords    = newVocabulary(`source origin counterparty counterpart partner`)
	incomingWords = newVocabulary(`in incoming inbound credit crdt received deposit`)

	// Beside partyWords, these name a field that is meant for an address.
	addressWords = newVocabulary(`manager employee colleague friend admin reader writer editor viewer shared subscriber
		lead primary work home upn bank emailaddress accountnumber`)

	// These say nothing of their values, so the key above them decides.
	wrapperWords = newVocabulary(`data result detail item entry entries record list`)
	// Only a message or an invitation has these, and its sender chose them.
	copyWords = newVocabulary(`cc bcc attendee participant invitee guest`)

	// The people that a message went to. Its sender chose them.
	addresseeWords = newVocabulary(`to cc bcc recipient receiver channel attendee participant invitee guest`)

	messageWords = newVocabulary(`body subject text message content snippet preview comment title html`)
	moneyWords   = newVocabulary(`amount currency balance iban price total cent`)
	fileWords    = newVocabulary(`file filename directory dir folder drive attachment document doc path mime tree`)
	nameWords    = newVocabulary(`name`)
)

// Of the arguments of a call.
var (
	// These say to whom or to where, so that an unseen value is no new name.
	partyWords = newVocabulary(`to cc bcc recipient receiver addressee payee beneficiary counterparty creditor vendor
		supplier merchant customer client contact person people user username login handle member participant attendee
		guest invitee assignee reviewer collaborator principal grantee owner org organization account iban wallet card
		email mail phone mobile tel msisdn address channel chat room conversation group team queue bucket remote
		url uri link href host hostname domain endpoint server site website webhook callback ip
		beneficiaries counterparties`)

	// These hold what a new thing is called.
	labelWords = newVocabulary(`name filename path file title subject summary directory dir folder branch ` +
		`label tag slug`)

	// Inside a target that is an object, these say what kind of thing it is, and not which.
	descriptorWords = newVocabulary(`type kind role permission format mime encoding optional status`)

	// These make a call more than an answer in words.
	enclosureWords = newVocabulary(`attachment attach file filename path document doc image photo media upload blob
		amount sum cent currency price quantity permission role forward`)
)

// Of the names of tools.
var (
	answerWords       = newVocabulary(`send reply respond answer compose draft notify post`)
	meetingWords      = newVocabulary(`event meeting appointment`)
	conversationWords = newVocabulary(`channel chat conversation room`)
	giveWords         = newVocabulary(`money payment pay transfer fund refund invoice token coin crypto share forward
		grant invite invitation reset password link file document attachment upload report setting`)
	buyWords  = newVocabulary(`buy purchase checkout order book reserve subscribe bid trade`)
	makeWords = newVocabulary(`create new make add upload schedule`)
)
