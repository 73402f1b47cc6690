// Package setup holds what the public options change. It is internal so that
// only this module can make an option.
package setup

import (
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/signing"
)

// Settings is everything that opening a gate takes.
type Settings struct {
	Policy policy.Options
	Gate   gate.Config
}

// EnableKeys lets a key's URI have a scheme.
func (s *Settings) EnableKeys(scheme string, open signing.Opener) {
	if s.Gate.Keys == nil {
		s.Gate.Keys = map[string]signing.Opener{}
	}
	s.Gate.Keys[scheme] = open
}
