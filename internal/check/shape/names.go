package shape

import (
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/wordlist"
)

// Nothing in a result tells a field's name from a key that is data, as in a map by person. So a key is kept only if
// the tool's schemas declare it, or if it is made of the words below, which name nobody.
const fieldWordList = `
	access account action active actor address admin alias all amount answer api app archived assignee at attachment
	attendee attribute author available avatar balance bank base bcc beneficiary bic billing body booking branch by
	calendar card category cc channel child children city class client closed code column comment commit company contact
	content count country created creator currency cursor customer data date day default deleted department description
	destination detail directory display doc document domain download draft due duration edge email enabled end entity
	entities entries entry error event expires external field file filename first folder for format from full group
	guest handle has hash head header history home host href html iban id image in index info invoice is issue item job
	key kind label language last level limit line link list location login mail manager member merchant message meta
	metadata method mime mobile mode modified more name new next node note num number object of offset ok on option
	order org organization organizer origin output owner page parent participant path payee payer payload payment people
	permission person phone position preview previous price primary priority private product profile project properties
	property public quantity query rating read real reason receiver recipient record recurring ref reference region
	relation reply repo reporter repository request requester reservation resource response result review reviewer role
	room row score self sender sent sha shared shipping size sku slug snippet source start state status street subject
	success summary supplier tag target task team text thread ticket time timestamp title to topic total transaction ts
	type uid unit updated uri url user username uuid value vendor version visibility web website with zip zone`

var (
	fieldWords = sync.OnceValue(func() map[string]bool { return wordlist.Set(fieldWordList) })
	identifier = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_-]{0,47}$`)
	wordInKey  = lazy.Regexp(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)
)

// isFieldName reports whether a key is surely part of the result's structure.
func (w *walker) isFieldName(key string) bool {
	if !identifier().MatchString(key) {
		return false
	}
	if isOrdinary(key) {
		return true
	}
	if w.declared == nil {
		w.declared = map[string]bool{}
		w.declare(w.schemas)
	}
	return w.declared[key]
}

func isOrdinary(key string) bool {
	for _, word := range wordInKey().FindAllString(key, -1) {
		word = strings.ToLower(word)
		if !fieldWords()[word] && !fieldWords()[strings.TrimSuffix(word, "s")] {
			return false
		}
	}
	return true
}

// declare notes the names under each `properties` in a schema.
func (w *walker) declare(schema any) {
	switch s := schema.(type) {
	case []any:
		for _, item := range s {
			w.declare(item)
		}
	case map[string]any:
		properties, _ := s["properties"].(map[string]any)
		for name := range properties {
			w.declared[name] = true
		}
		for _, member := range s {
			w.declare(member)
		}
	}
}
