package gate

import (
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// addDefaults completes the arguments with the event's defaults, so that what is judged is what the tool will get.
// It leaves out a default that the tool's schema has no place for, since no rule can read that.
func (c *call) addDefaults() error {
	if c.event.Defaults == nil || c.tool.Arguments == nil {
		return nil
	}
	sizes := c.policy.Sizes
	parsed, err := sizes.Parse(c.event.Defaults)
	defaults, isObject := parsed.(map[string]any)
	members, noMembers := sizes.Object(c.arguments)
	if err != nil || noMembers != nil || !isObject {
		c.object(objection{verdict: event.Deny, reason: event.RequestInvalid, message: "The defaults cannot be read."})
		return nil //nolint:nilerr // the call is denied, and the stage itself has not failed
	}
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if _, isGiven := c.scope.Args[name]; !isGiven && c.tool.Arguments.Accepts(name) {
			members = members.With(name, strictjson.Encode(defaults[name]))
		}
	}
	c.parseArguments(members.JSON()) // which holds the whole to the limits on arguments
	return nil
}
