package screen

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// issuers holds ranges of first digits, and the lengths of their numbers.
var issuers = []struct {
	from, to          string
	shortest, longest int
}{
	{"4", "4", 16, 16},                             // Visa
	{"51", "55", 16, 16}, {"2221", "2720", 16, 16}, // Mastercard
	{"34", "34", 15, 15}, {"37", "37", 15, 15}, // American Express
	{"6011", "6011", 16, 16}, {"644", "659", 16, 16}, // Discover
	{"3528", "3589", 16, 16},                                           // JCB
	{"300", "305", 14, 14}, {"36", "36", 14, 14}, {"38", "38", 14, 14}, // Diners Club
	{"62", "62", 16, 19}, // UnionPay
}

// layouts are how cards are printed: the lengths of their groups of digits, longest first.
var layouts = [][]int{
	{4, 4, 4, 4, 3}, {4, 4, 4, 4}, {4, 4, 4, 3}, {4, 6, 5}, {4, 6, 4}, {19}, {18}, {17}, {16}, {15}, {14},
}

var inNumber = byteSet("0123456789 -.")

// findCards looks at the numbers in each run of digits and separators that is long enough for a card.
func (s *scanner) findCards() {
	const shortest = 12 // of a float, before its exponent
	text := s.text
	for i := nextRun(text, 0, &inNumber, shortest); i < len(text); i = nextRun(text, i, &inNumber, shortest) {
		for i < len(text) && inNumber[text[i]] {
			length := span(text[i:], &digits, len(text))
			if length > 0 && i >= s.numbers && s.err == nil && mayStartCard(text, i, length) {
				s.findCard(i)
			}
			i += max(length, 1)
		}
	}
}

// mayStartCard reports whether so many digits could be a card, its first group, the first digit of one that is written
// as a float, or the check digits of an IBAN, whose groups are no card.
func mayStartCard(text string, start, length int) bool {
	switch length {
	case 1:
		return text[start] != '0' && strings.HasPrefix(text[start+1:], ".")
	case 2:
		return start > 0 && classes[text[start-1]] == letter
	}
	return length == 4 || 14 <= length && length <= 19
}

// findCard records the card number that starts at an offset, if there is one.
func (s *scanner) findCard(start int) {
	text := s.text
	if end := exponentCardEnd(text, start); end > 0 {
		s.add(finding{start, end, Cards})
		s.numbers = end
		return
	}
	groups, ends := make([]int, 0, 5), make([]int, 0, 5)
	for i, separator := start, byte(0); len(groups) < 5; i++ {
		from := i
		for i < len(text) && classes[text[i]] == digit {
			i++
		}
		groups, ends = append(groups, i-from), append(ends, i)
		if i+1 >= len(text) || strings.IndexByte(" -.", text[i]) < 0 || separator != 0 && text[i] != separator ||
			classes[text[i+1]] != digit {
			break
		}
		separator = text[i]
	}
	s.numbers = ends[0]
	if start >= 2 && groups[0] == 2 && len(groups) == 5 && classes[text[start-1]] == letter {
		const longestIBAN = 42 // with its spaces
		if iban := s.leadingIBAN(text[start-2 : min(start+longestIBAN, len(text))]); start-2+len(iban) >= ends[4] {
			s.numbers = ends[4]
			return
		}
	}
	if ends[len(ends)-1]-start < 14 || isJoined(text, start-1, -1) && !followsExpiry(text[:start]) {
		return
	}
	for _, layout := range layouts {
		n := len(layout)
		if n > len(groups) || !slices.Equal(layout, groups[:n]) {
			continue
		}
		s.spend(2)
		if !isCard(withoutSeparators(text[start:ends[n-1]])) {
			continue
		}
		s.spend(attemptCost)
		if endsCard(text, ends[n-1], n) {
			s.add(finding{start, ends[n-1], Cards})
			s.numbers = ends[n-1]
			return
		}
	}
}

func followsExpiry(before string) bool {
	before = before[max(len(before)-10, 0):]
	return strings.HasSuffix(before, "-") && strings.Contains(before, "/") && expiryBefore().MatchString(before)
}

func withoutSeparators(number string) string {
	kept := make([]byte, 0, 32)
	for i := range len(number) {
		if b := number[i]; b != ' ' && b != '-' && b != '.' {
			kept = append(kept, b)
		}
	}
	return string(kept)
}

const month = `(?:0?[1-9]|1[0-2])`

var (
	expiryBefore = lazy.Regexp(`(?:^|\D)` + month + `/(?:20)?\d\d-$`)
	// cardTrailer fits a spreadsheet's decimals, an expiry date, a security code, or the name of one.
	cardTrailer = lazy.Regexp(`^(?:(?:\.0+|[-.]` + month + `[-./]?(?:20)?\d\d|[-.]20\d\d[-/]` + month +
		`|[-.]\d{3})(?:$|[^0-9A-Za-z])|` +
		`-?(?i:exp|cv[cv]|(?:feb|dec)\b))`)
	// After a number in groups, four more digits are more likely one more group.
	longCode = lazy.Regexp(`^[-.]\d{4}(?:$|[^0-9A-Za-z-])`)
	exponent = lazy.Regexp(`^(\d)\.(\d{10,18})[eE]\+?(1[3-8])\b`)
)

// endsCard reports whether a number of so many groups stops at an offset, or has a card's other details there.
func endsCard(text string, end, groups int) bool {
	after := text[end:min(end+24, len(text))]
	return !isJoined(text, end, +1) || cardTrailer().MatchString(after) || groups != 4 && longCode().MatchString(after)
}

// exponentCardEnd returns the end of a card that was printed as a float, as in 4.242424242424242e+15, or 0.
func exponentCardEnd(text string, start int) int {
	ahead := text[start:min(start+26, len(text))]
	if len(ahead) < 15 || ahead[1] != '.' || isJoined(text, start-1, -1) {
		return 0
	}
	power := ahead[2+span(ahead[2:], &digits, len(ahead)):]
	if !hasPrefixFold(power, "e+1") && !hasPrefixFold(power, "e1") {
		return 0
	}
	match := exponent().FindStringSubmatch(ahead)
	if match == nil {
		return 0
	}
	zeros := 10 + int(match[3][1]-'0') - len(match[2])
	if zeros < 0 || zeros > 2 || !isCard(match[1]+match[2]+strings.Repeat("0", zeros)) {
		return 0
	}
	return start + len(match[0])
}

// isJoined reports whether a number goes on at an offset, in a direction, as an id or a fraction does.
func isJoined(text string, i, direction int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	var beyond byte
	if next := i + direction; 0 <= next && next < len(text) {
		beyond = text[next]
	}
	isEscape := direction < 0 && (beyond == '\\' || beyond == '%' || i >= 2 && text[i-2] == '%') // as in \n, %B or %3D
	return isAlphanumeric(text[i]) && !isEscape || text[i] == '-' && isAlphanumeric(beyond) &&
		isHex(text, i, direction) || text[i] == '.' && classes[beyond] == digit
}

// isHex reports whether the word beside a hyphen could be a group of a UUID, unlike that in card-4242….
func isHex(text string, hyphen, direction int) bool {
	for i := hyphen + direction; 0 <= i && i < len(text) && isAlphanumeric(text[i]) &&
		(i-hyphen)*direction <= 12; i += direction {
		if classes[text[i]] == letter && text[i]|0x20 > 'f' {
			return false
		}
	}
	return true
}

func isCard(number string) bool {
	for _, issuer := range issuers {
		fits := issuer.shortest <= len(number) && len(number) <= issuer.longest
		if fits && issuer.from <= number[:len(issuer.from)] && number[:len(issuer.to)] <= issuer.to {
			return luhn(number)
		}
	}
	return false
}

func luhn(number string) bool {
	sum := 0
	for i := range len(number) {
		value := int(number[len(number)-1-i] - '0')
		if i%2 == 1 {
			value = value*2/10 + value*2%10
		}
		sum += value
	}
	return sum%10 == 0
}
