package control

import (
	"cmp"
	"errors"

	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// ErrNotWaiting refuses a change that is no longer the one that was reviewed.
var ErrNotWaiting = store.Refusal("that definition has changed again, or no longer waits, so nothing was pinned; " +
	"review what waits now")

// ID identifies all that a reviewer is shown of a change: both definitions, and whom it is for.
func (c PinChange) ID() string {
	return store.Digest([]any{definitionKey(c.Offered), c.Pinned.Digest(), strictjson.List(c.Agents), c.IsShared})
}

// CheckWaiting returns ErrNotWaiting unless a change that ReadPins gave still waits, in place of the same pin.
func CheckWaiting(r store.Reader, c PinChange) error {
	tool := c.Offered.Name
	shared, _, err := sharedPins.Get(r, "", tool)
	if err == nil && c.IsShared {
		err = c.checkKeys(r, shared.Waiting, shared.Pinned)
	}
	if err != nil {
		return err
	}
	for _, agent := range c.Agents {
		own, _, err := agentPins.Get(r, "", agentPinName(agent, tool))
		if err != nil {
			return err
		}
		if err := c.checkKeys(r, own.Waiting, cmp.Or(own.Pinned, shared.Pinned)); err != nil {
			return err
		}
	}
	return nil
}

// checkKeys returns ErrNotWaiting unless the stored definitions of two keys are those of the change.
func (c PinChange) checkKeys(r store.Reader, waitingKey, pinnedKey string) error {
	waiting, waitingErr := loadDefinition(r, waitingKey)
	pinned, pinnedErr := loadDefinition(r, pinnedKey)
	if err := errors.Join(waitingErr, pinnedErr); err != nil {
		return err
	}
	isSamePin := pinned == nil && c.Pinned == nil || tooldef.Same(pinned, c.Pinned)
	if !isSamePin || !tooldef.Same(waiting, c.Offered) {
		return ErrNotWaiting
	}
	return nil
}
