package settings

import (
	"errors"
	"net/url"
	"strings"
)

// KeyMark stands for the key in a URL.
const KeyMark = "{key}"

// CheckURL says what is wrong with a URL template. One that still has a
// ${VAR} in it is checked as far as it can be.
func CheckURL(template string) error {
	if strings.HasPrefix(template, "${") {
		return nil
	}
	filled := variable().ReplaceAllString(template, "0")
	u, err := url.Parse(filled)
	switch rest := strings.ReplaceAll(filled, KeyMark, ""); {
	case strings.ContainsAny(rest, "{}"):
		return errors.New("the URL may have only {key} and ${VAR} in braces")
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" ||
		strings.Contains(u.Fragment, KeyMark):
		return errors.New("expected an http:// or https:// URL, with {key} in its path or query")
	}
	return nil
}

// HasKey reports whether a query takes the key.
func HasKey(query string) bool { return strings.Contains(query, "$1") }
