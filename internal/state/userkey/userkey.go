// Package userkey tells which keys of counters and marks must be erased with a user.
package userkey

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/spelling"
)

// Names reports whether a part of a key is the user in any spelling, or the id of one of their sessions.
func Names(key []any, user string) bool {
	return slices.ContainsFunc(key, func(part any) bool {
		text, _ := part.(string)
		session := strings.SplitN(text, "/", 3)
		return spelling.Fold(part) == spelling.Fold(user) || len(session) == 3 && session[1] == url.PathEscape(user)
	})
}
