package event

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Person holds digests of what a caller's user is called. An issuer may name one person differently in each token:
// Okta's access token has the login as `sub`, and the ID token's `sub` as `uid`. Entra ID gives each application
// another `sub`, and all of them one `oid`.
type Person struct {
	// IDs are assigned by the issuer, so a match proves that two callers are one person.
	IDs []string `json:"ids,omitempty"`
	// Names may have been chosen by the person. A match is reason to refuse something, and never to allow it.
	Names []string `json:"names,omitempty"`
}

// Person returns what identifies the caller's user. It is empty if there is no user.
func (c *Caller) Person() Person {
	if c.User == "" {
		return Person{}
	}
	subjects := []string{c.claim("sub")}
	if c.claim("cid") != "" { // Okta
		subjects = append(subjects, c.claim("uid"))
	}
	if c.claim("tid") != "" { // Entra ID
		subjects = append(subjects, c.claim("oid"))
	}
	ids := []string{c.User}
	if slices.Contains(subjects, c.User) { // otherwise the subject may be a service that acts for many users
		ids = subjects
	}

	names := []string{c.User, c.claim("uid"), c.claim("oid"), c.claim("upn"), c.claim("preferred_username")}
	if c.claim("sub") != c.Agent {
		names = append(names, c.claim("sub"))
	}
	if c.HasVerifiedEmail() {
		names = append(names, c.claim("email"))
	}
	for i, name := range names {
		if strings.Contains(name, "@") { // an address ignores case, and an opaque id does not
			names[i] = strings.ToLower(strings.TrimSpace(name))
		}
	}
	return Person{IDs: digests(ids), Names: digests(names)}
}

// HasVerifiedEmail reports whether the issuer vouches for the claim `email`. Entra ID says so in `xms_edov`.
func (c *Caller) HasVerifiedEmail() bool {
	if verified, isStated := c.Claims["email_verified"]; isStated {
		return IsTrueClaim(verified)
	}
	return IsTrueClaim(c.Claims["xms_edov"])
}

// IsTrueClaim reports whether a claim's value is true. Some issuers write a boolean as text.
func IsTrueClaim(value any) bool { return value == true || value == "true" }

// Claim returns the claim with a name, which may be a path with dots, or nil.
func Claim(claims map[string]any, name string) any {
	if value, ok := claims[name]; ok { // such a name may be a URL, with dots of its own
		return value
	}
	outer, rest, nested := strings.Cut(name, ".")
	if inner, ok := claims[outer].(map[string]any); ok && nested {
		return Claim(inner, rest)
	}
	return nil
}

func (c *Caller) claim(name string) string {
	text, _ := c.Claims[name].(string)
	return text
}

func digests(texts []string) (all []string) {
	for _, text := range texts {
		if text != "" {
			sum := sha256.Sum256([]byte(text))
			all = append(all, hex.EncodeToString(sum[:12]))
		}
	}
	return union(all, nil)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
}

// Join returns all that is known of one person from two sources.
func (p Person) Join(other Person) Person {
	return Person{IDs: union(p.IDs, other.IDs), Names: union(p.Names, other.Names)}
}

// HasID reports whether the person has this id, as `caller.user` would hold it.
func (p Person) HasID(user string) bool { return overlap(p.IDs, digests([]string{user})) }

// Is reports whether the two are certainly one person.
func (p Person) Is(other Person) bool { return overlap(p.IDs, other.IDs) }

// MayBe reports whether anything suggests that the two are one person.
func (p Person) MayBe(other Person) bool { return p.Is(other) || overlap(p.Names, other.Names) }
