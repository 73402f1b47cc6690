// Package setup holds what the public options change. It is internal so that
// only this module can make an option.
package setup

import (
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/signing"
)

// Settings is everything that opening a gate takes.
type Settings struct {
	Policy policy.Options
	Gate   gate.Config
}

// Option is a change to the settings. It is opaque so that they are no part of the public API.
type Option struct{ change func(*Settings) }

// NewOption returns the option that makes a change.
func NewOption(change func(*Settings)) Option { return Option{change} }

// Apply returns the settings that options make. The type parameter stands for tollbar.Option, which this package cannot
// import.
func Apply[O ~struct{ change func(*Settings) }](options ...O) (s Settings) {
	for _, option := range options {
		if change := Option(option).change; change != nil {
			change(&s)
		}
	}
	return s
}

// EnableKeys lets a key's URI have a scheme.
func (s *Settings) EnableKeys(scheme string, open signing.Opener) {
	if s.Gate.Keys == nil {
		s.Gate.Keys = map[string]signing.Opener{}
	}
	s.Gate.Keys[scheme] = open
}
