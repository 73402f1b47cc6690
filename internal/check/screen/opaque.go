package screen

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// opaque is a token, a card, or a key with nothing but full lines of base64 before its last.
var opaque = lazy(`^(?:[\w+/=.:~%-]+|[0-9 -]+|-----BEGIN[A-Z0-9 ]+-----(?:(?:\s|\\[nr])+[A-Za-z0-9+/]{60,})+(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]+)?(?:\s|\\[nr])+-----END[A-Z0-9 ]+-----)$`)

// HidesMoreThanSecrets reports whether masking JSON would take out what could be words or commands.
func HidesMoreThanSecrets(raw []byte) bool {
	p := &Pass{Screen: new(Screen), actions: map[string]Action{Secrets: Redact}, Found: map[string]bool{}}
	p.JSON(raw)
	return slices.ContainsFunc(p.Hidden, func(value string) bool { return !opaque().MatchString(value) })
}

// mask is what stands for a value. With a key, equal values can be told from different ones, and neither can be guessed.
func (p *Pass) mask(detector, value string) string {
	if p.TagKey == "" {
		return "[redacted:" + detector + "]"
	}
	mac := hmac.New(sha256.New, []byte(p.TagKey))
	mac.Write([]byte(separators.Replace(value)))
	return "[redacted:" + detector + "#" + hex.EncodeToString(mac.Sum(nil)[:2]) + "]"
}
