// Package setup holds what the public options change. It is internal so that
// only this module can make an option.
package setup

import (
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
)

// Settings is everything that opening a gate takes.
type Settings struct {
	Policy policy.Options
	Gate   gate.Config
}
