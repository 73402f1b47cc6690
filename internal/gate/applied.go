package gate

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
)

// SuggestionFile is the File of the rules and limits of an applied suggestion.
const SuggestionFile = "suggestion"

func compileSuggestion(s watch.Suggestion) (*policy.Policy, error) {
	return policy.Load(SuggestionFile, policy.Options{Text: s.Policy(), Generated: true})
}

// compileOnce keeps each compiled suggestion under its YAML.
func compileOnce(compiled *sync.Map, s watch.Suggestion) (*policy.Policy, error) {
	if p, known := compiled.Load(s.YAML); known {
		return p.(*policy.Policy), nil
	}
	p, err := compileSuggestion(s)
	if err == nil {
		compiled.Store(s.YAML, p)
	}
	return p, err
}

// addApplied adds the rules and limits of applied suggestions. It can only tighten, since it takes nothing else.
func (c *call) addApplied() error {
	all, err := control.Applied(c.controls)
	if err != nil || len(all) == 0 {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		s := all[id]
		if s.Tool != "" && s.Tool != c.event.Tool {
			continue
		}
		p, err := compileOnce(&c.gate.suggestions, s)
		if err != nil {
			return err
		}
		added := p.Tool(c.event.Tool, nil)
		if err := added.Arguments.Check(c.scope.Args); err != nil { // a key in another case would dodge it
			c.deny(event.ArgumentsInvalid, "The arguments are not valid: %v.", err)
		}
		c.tool = c.tool.Tightened(added)
	}
	return nil
}

// OpenSuggestion returns a gate that has only the suggestion.
func OpenSuggestion(ctx context.Context, s watch.Suggestion) (*History, error) {
	p, err := compileSuggestion(s)
	if err != nil {
		return nil, err
	}
	h, err := OpenHistory(ctx, p, Config{})
	h.verdictsOnly = true
	return h, err
}
