package console

import (
	"fmt"
	"net/url"
	"strconv"
)

// with returns a link to the same page, with one parameter changed. An empty value takes it away.
func with(address *url.URL, name string, value any) string {
	query := address.Query()
	query.Set(name, fmt.Sprint(value))
	if value == "" {
		query.Del(name)
	}
	return (&url.URL{Path: address.Path, RawQuery: query.Encode()}).RequestURI()
}

// numberIn parses a record's number. It returns 0 for anything else.
func numberIn(s string) int64 {
	n, err := strconv.ParseInt(s, 10, 53)
	if err != nil {
		return 0
	}
	return max(n, 0)
}

// withoutPage returns the address of a list's newest page.
func withoutPage(address *url.URL) *url.URL {
	query := address.Query()
	query.Del("before")
	query.Del("after")
	query.Del("newest")
	return &url.URL{Path: address.Path, RawQuery: query.Encode()}
}

// decisionsAt returns the address of the decisions that match a filter.
func decisionsAt(filter url.Values) *url.URL {
	return &url.URL{Path: Path + "/decisions", RawQuery: filter.Encode()}
}
