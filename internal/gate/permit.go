package gate

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// columnsCheck names the failure to evaluate a permit's columns. A dry run cannot soften it: without
// its columns there is no permit to give.
var columnsCheck = policy.Check{Name: "permit", ID: "permit", Mode: policy.Enforce}

// describeWrite works out the row that the call's permit would be for.
func (c *call) describeWrite() error {
	p := c.tool.Permit
	if p == nil || p.Table == "" {
		return nil
	}
	c.write = &permits.Write{
		Table: p.Table, Operation: p.Operation, Columns: map[string]any{}, Key: p.Key, Unchecked: p.Unchecked,
	}
	for _, column := range p.Columns {
		value, err := column.Value.JSON(&c.scope)
		if err != nil {
			c.cannotCheck(&columnsCheck, column.Value, err)
			return nil
		}
		c.write.Columns[column.Name] = value
	}
	return nil
}

func (c *call) namePermit() *ledger.Permit {
	return &ledger.Permit{
		ID: "pm_" + strings.ToLower(rand.Text()), Table: c.tool.Permit.Table, Operation: c.tool.Permit.Operation,
	}
}

func (c *call) claimsOf(id string, record int64, now time.Time) *permits.Claims {
	e := c.event
	return &permits.Claims{
		Issuer: permits.Issuer, ID: id, Record: record,
		IssuedAt: now.Unix(), Expires: now.Add(c.tool.Permit.Expiry + time.Second - 1).Unix(),
		Agent: e.Caller.Agent, User: e.Caller.User, Tool: e.Tool, Arguments: c.arguments, Write: c.write,
	}
}

// void takes back an allow whose permit could not be signed.
func (c *call) void(record int64, cause error) (event.Decision, error) {
	c.gate.config.Log.Error("denied, because the permit was not signed", "cause", cause)
	d := outage(c.event, "The call was not run, because the gate cannot sign its permit just now.", cause)
	d.ToolAllowed, d.ArgumentsValid = c.toolAllowed, c.argumentsValid
	err := c.gate.void(c.ctx, c.event, c.allowance(record), &d)
	return d, err
}
