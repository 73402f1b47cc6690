package settings

import (
	"encoding/base64"
	"errors"
	"strings"
)

// SigningKey returns the key that a webhook's secret stands for. The Standard Webhooks libraries decode a secret as
// base64, with or without the prefix whsec_, and some take it without padding. Any other secret is the key itself, as
// in their raw mode.
func SigningKey(secret string) ([]byte, error) {
	encoded, hasPrefix := strings.CutPrefix(strings.TrimSpace(secret), "whsec_")
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	switch {
	case err == nil && len(key) > 0:
		return key, nil
	case hasPrefix:
		return nil, errors.New("a secret must be base64 after whsec_; `openssl rand -base64 32` makes one")
	}
	return []byte(secret), nil
}
