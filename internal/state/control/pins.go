package control

import (
	"encoding/json"
	"errors"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Catalog judges tools' definitions by their pins, under one policy.
type Catalog struct {
	Policy *policy.Policy
	Offers *Offers
	Parsed *cache.Cache[string, *tooldef.Definition] // stored definitions, by their keys
	Remote bool                                      // calls may come from other machines
}

var (
	sharedPins        = store.Table[sharedPin]{Name: "pins"}              // by tool
	agentPins         = store.Table[agentPin]{Name: "agent_pins"}         // by agentPinName
	storedDefinitions = store.Table[json.RawMessage]{Name: "definitions"} // by definitionKey
)

// sharedPin is what holds of one tool for every agent. Its values are keys of stored definitions.
type sharedPin struct {
	Pinned string `json:"pinned,omitempty"`
	// FirstListedBy is the serverAddress of the server whose first listing was pinned. It is empty after a review.
	FirstListedBy string `json:"firstListedBy,omitempty"`
	// Waiting was offered by an agent that is not known. Only Tollbar's first release wrote it. It stays until it is
	// accepted, or until a listing that names no caller has the pinned tool.
	Waiting string `json:"waiting,omitempty"`
	// Reviewed holds, by agent, what an operator has accepted for that agent alone.
	Reviewed map[string]string `json:"reviewed,omitempty"`
}

// agentPin is one agent's pin of a tool. It exists once the agent has listed the tool.
type agentPin struct {
	Agent  string `json:"agent"`
	Pinned string `json:"pinned,omitempty"` // unused when the policy has a definitions file
	// Overrides is the shared pin that Pinned was accepted in place of. The agent cannot go back to it.
	Overrides string `json:"overrides,omitempty"`
	Waiting   string `json:"waiting,omitempty"`   // offered, and not accepted yet
	OfferedTo string `json:"offeredTo,omitempty"` // the callerKey of the listing that had Waiting
}

// agentPinName keeps one agent's pins together.
func agentPinName(agent, tool string) string { return store.Digest(agent) + "/" + tool }

// Comparison is how an offered definition stands to its pin.
type Comparison struct {
	Definition *tooldef.Definition // to judge calls by
	Withheld   string              // why, or "" if the tool may be used
	pin        string              // the key of the stored pin that covers it, if one does
}

// Compare holds an offered definition against the agent's pins. Given none, it returns the pinned definition.
func (cat Catalog) Compare(r store.Reader, agent, tool string, offered *tooldef.Definition) (Comparison, error) {
	if s := cat.Policy.Sandbox(tool); s != nil {
		return Comparison{Definition: s.Definition}, nil
	}
	if offered != nil && cat.Policy.IsAnswer(tool, offered) { // its schema changes with each type of output
		return Comparison{Definition: offered}, nil
	}
	if cat.Policy.DefinitionsFile != "" {
		return cat.compareWith(cat.Policy.Definitions[tool], "", offered)
	}
	own, _, err := agentPins.Get(r, "", agentPinName(agent, tool))
	if err != nil {
		return Comparison{}, err
	}
	c, err := cat.compareWithStored(r, own.Pinned, offered)
	if err != nil || c.pin != "" {
		return c, err
	}
	shared, _, err := sharedPins.Get(r, "", tool)
	if err != nil || shared.Pinned == own.Overrides {
		return c, err
	}
	other, err := cat.compareWithStored(r, shared.Pinned, offered)
	if own.Pinned == "" || other.pin != "" {
		return other, err
	}
	return c, err
}

func (cat Catalog) compareWithStored(r store.Reader, key string, offered *tooldef.Definition) (Comparison, error) {
	pinned, err := cat.stored(r, key)
	if err != nil {
		return Comparison{}, err
	}
	return cat.compareWith(pinned, key, offered)
}

func (cat Catalog) compareWith(
	pinned *tooldef.Definition, key string, offered *tooldef.Definition,
) (c Comparison, err error) {
	switch {
	case offered == nil:
		return Comparison{Definition: pinned, pin: key}, nil
	case pinned == nil:
		return Comparison{Definition: offered, Withheld: "it is new, and must be reviewed with `tollbar pin`"}, nil
	case !cat.Policy.Covers(pinned, offered):
		return Comparison{
			Definition: pinned, Withheld: "its definition has changed, and must be reviewed with `tollbar pin`",
		}, nil
	case pinned.IsMCP, !offered.IsMCP:
		return Comparison{Definition: pinned, pin: key}, nil
	}
	// The offered form has parts that the pinned one has no place for, such as an output schema.
	c = Comparison{Definition: offered, pin: key}
	if cat.Policy.ServesPin(offered.Name) {
		c.Definition, err = offered.DescribedAs(pinned)
	}
	return c, err
}

func (cat Catalog) stored(r store.Reader, key string) (*tooldef.Definition, error) {
	if key == "" {
		return nil, nil
	}
	if d, ok := cat.Parsed.Get(key); ok {
		return d, nil
	}
	d, err := loadDefinition(r, key)
	if err == nil {
		cat.Parsed.Add(key, d)
	}
	return d, err
}

func loadDefinition(r store.Reader, key string) (*tooldef.Definition, error) {
	if key == "" {
		return nil, nil
	}
	raw, found, err := storedDefinitions.Get(r, "", key)
	if !found {
		return nil, errors.Join(errors.New("a pinned definition is missing from the state"), err)
	}
	return tooldef.Parse(raw)
}

// definitionKey covers all that a comparison looks at, so saving a definition never changes what a pin means.
func definitionKey(d *tooldef.Definition) string {
	return store.Digest([]any{d.Name, d.Digest(), d.IsMCP})
}

// saveDefinition returns the key under which d is kept.
func saveDefinition(tx store.Tx, d *tooldef.Definition) (string, error) {
	key := definitionKey(d)
	return key, storedDefinitions.Put(tx, "", key, d.Raw)
}
