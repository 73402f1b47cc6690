// Package address reads email addresses, URLs and IBANs. It refuses whatever
// two readers could take for different places.
package address

import (
	"errors"
	"net/mail"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// Lower lowers the case of ASCII letters only, since Unicode would make a k of the Kelvin sign.
func Lower(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, text)
}

var (
	plainEmail = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[\pL\pN_'+=.-]+@[\pL\pN-]+(\.[\pL\pN-]+)*$`)
	})
	withPort   = lazy.Regexp(`^[^/:?#]+:[0-9]+([/?#]|$)`)
	ibanSyntax = lazy.Regexp(`^[A-Z]{2}[0-9]{2}[A-Z0-9]{1,30}$`)
)

// IsInvisible reports whether a character shows as nothing.
func IsInvisible(r rune) bool {
	return r >= 0xad && unicode.In(r, unicode.Cf, unicode.Variation_Selector,
		unicode.Other_Default_Ignorable_Code_Point)
}

// Email returns one address in lower case. It takes "Name <address>" too.
func Email(text string) (address, domain string, err error) {
	address = strings.TrimSpace(text)
	if strings.HasSuffix(address, ">") && strings.Count(address, "@") == 1 {
		if parsed, err := mail.ParseAddress(address); err == nil {
			address = parsed.Address
		}
	}
	if !plainEmail().MatchString(address) {
		return "", "", errors.New("that is not one plain email address")
	}
	address = Lower(address)
	return address, address[strings.IndexByte(address, '@')+1:], nil
}

// URL is a URL with a host. Its scheme and host are in lower case.
type URL struct {
	Scheme, Host, Port    string
	Path, Query, Fragment string // as they were written
}

// DefaultPort returns the port of a URL's scheme, or "".
func (u URL) DefaultPort() string { return map[string]string{"http": "80", "https": "443"}[u.Scheme] }

// ParseURL splits a URL, or a bare host with no scheme, into its parts. It refuses what clients read in different ways.
func ParseURL(text string) (URL, error) {
	text = strings.TrimSpace(text)
	whole := text
	if !hasScheme(text) {
		if head, _, _ := strings.Cut(text, "/"); strings.Contains(strings.SplitN(head, "?", 2)[0], ":") &&
			!withPort().MatchString(text) {
			return URL{}, errors.New("that URL has no host")
		}
		whole = "//" + strings.TrimPrefix(text, "//")
	}
	u, err := url.Parse(whole)
	if err != nil || u.User != nil ||
		strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || unicode.IsSpace(r) }) {
		return URL{}, errors.New("that is not a plain URL: it has a space, a backslash, a user's name or a bad escape")
	}
	host := strings.TrimSuffix(Lower(u.Hostname()), ".")
	if !isHostName(host) && !strings.HasPrefix(u.Host, "[") {
		return URL{}, errors.New("that URL has no host")
	}
	return URL{u.Scheme, host, u.Port(), u.EscapedPath(), u.RawQuery, u.EscapedFragment()}, nil
}

func hasScheme(text string) bool {
	rest := strings.TrimLeftFunc(text, func(r rune) bool { return isSchemeRune(r) || r == '+' || r == '.' || r == '-' })
	return strings.HasPrefix(rest, "://") && unicode.IsLetter(rune(text[0]))
}

// isHostName reports whether a text is labels of letters, numbers, _ and -, with a dot between each two.
func isHostName(text string) bool {
	isOther := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) && r != '_' && r != '-' }
	for label := range strings.SplitSeq(text, ".") {
		if label == "" || strings.ContainsFunc(label, isOther) {
			return false
		}
	}
	return true
}

// ShortestIBAN is the length of the shortest IBAN that a country has.
const ShortestIBAN = 15

// IBAN returns an IBAN in capitals, without spaces and hyphens. It does not look at the check digits.
func IBAN(text string) (normal string, ok bool) {
	if len(text) > 200 {
		return "", false
	}
	normal = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r) || r == '-':
			return -1
		case 'a' <= r && r <= 'z': // not ToUpper, which would make an S of ſ
			return r - 'a' + 'A'
		}
		return r
	}, text)
	return normal, ibanSyntax().MatchString(normal)
}

// ValidIBAN applies ISO 7064 MOD 97-10 to what IBAN gave.
func ValidIBAN(normal string) bool {
	rest := 0
	for _, r := range normal[4:] + normal[:4] {
		if r <= '9' {
			rest = (rest*10 + int(r-'0')) % 97
		} else {
			rest = (rest*100 + int(r-'A') + 10) % 97
		}
	}
	return rest == 1
}
