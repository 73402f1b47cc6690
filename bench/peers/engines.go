package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/policy"
)

// engine decides one event from its bytes. Its policy is compiled beforehand.
type engine func(event []byte) (allowed bool)

// tollbar composes the checks that the gate makes of this policy before it touches its state: strict parsing, the
// allowlist, the schema, the grants and every rule. It leaves out the rest of the gate's pipeline.
func tollbar() engine {
	p := must(policy.Load("tollbar.yaml", policy.Options{}))
	decoder := wire.Decoder{Sizes: p.Sizes}
	return func(event []byte) bool {
		e := decoder.Decode(event)
		value, err := p.Sizes.Parse(e.Arguments)
		args, isObject := value.(map[string]any)
		if e.Invalid != nil || err != nil || !isObject {
			return false
		}
		tool := p.Tool(e.Tool, nil)
		if !tool.Listed || tool.Unusable != nil || tool.Arguments.Check(args) != nil ||
			!tool.Grants.Admits(e.Caller.Grants) {
			return false
		}
		scope := &expr.Scope{Tool: e.Tool, Now: time.Now(), Caller: &e.Caller, Args: args, Declared: tool.Arguments}
		allowed := true
		for _, rule := range tool.Rules {
			holds, err := rule.Require.Bool(scope)
			allowed = allowed && holds && err == nil
		}
		return allowed
	}
}

const cedarPolicy = `
permit (principal, action == Action::"issue_refund", resource)
when { context.caller.grants.contains("refund") }
when { context.caller.claims.orders.contains(context.arguments.order_id) }
when { context.arguments.amount <= 100 };`

func cedarRequest(event []byte) cedar.Request {
	var record cedar.Record
	check(json.Unmarshal(event, &record))
	tool, _ := record.Get("tool")
	return cedar.Request{
		Principal: cedar.NewEntityUID("Agent", "support"),
		Action:    cedar.NewEntityUID("Action", tool.(cedar.String)),
		Resource:  cedar.NewEntityUID("Shop", "main"),
		Context:   record,
	}
}

// cedarWith lets the caller choose how bytes become a request.
func cedarWith(request func([]byte) cedar.Request) engine {
	policies := must(cedar.NewPolicySetFromBytes("refund.cedar", []byte(cedarPolicy)))
	return func(event []byte) bool {
		decision, _ := cedar.Authorize(policies, cedar.EntityMap{}, request(event))
		return decision == cedar.Allow
	}
}

// cedarTypedRequest is the quickest way in that we found: a struct made for
// this one tool, with no generic decoding.
func cedarTypedRequest(event []byte) cedar.Request {
	var e struct {
		Tool   string
		Caller struct {
			Grants []string
			Claims struct{ Orders []string }
		}
		Arguments struct {
			OrderID string `json:"order_id"`
			Amount  int64
		}
	}
	check(json.Unmarshal(event, &e))
	set := func(texts []string) cedar.Set {
		values := make([]cedar.Value, len(texts))
		for i, text := range texts {
			values[i] = cedar.String(text)
		}
		return cedar.NewSet(values...)
	}
	return cedar.Request{
		Principal: cedar.NewEntityUID("Agent", "support"),
		Action:    cedar.NewEntityUID("Action", cedar.String(e.Tool)),
		Resource:  cedar.NewEntityUID("Shop", "main"),
		Context: cedar.NewRecord(cedar.RecordMap{
			"caller": cedar.NewRecord(cedar.RecordMap{
				"grants": set(e.Caller.Grants),
				"claims": cedar.NewRecord(cedar.RecordMap{"orders": set(e.Caller.Claims.Orders)}),
			}),
			"arguments": cedar.NewRecord(cedar.RecordMap{
				"order_id": cedar.String(e.Arguments.OrderID),
				"amount":   cedar.Long(e.Arguments.Amount),
			}),
		}),
	}
}

const regoPolicy = `package refund

default allow := false

allow if {
	input.tool == "issue_refund"
	"refund" in input.caller.grants
	input.arguments.order_id in input.caller.claims.orders
	input.arguments.amount <= 100
}`

func opa() engine {
	ctx := context.Background()
	query := must(rego.New(rego.Query("data.refund.allow"), rego.Module("refund.rego", regoPolicy)).PrepareForEval(ctx))
	return func(event []byte) bool {
		var input any
		check(util.UnmarshalJSON(event, &input))
		return must(query.Eval(ctx, rego.EvalParsedInput(must(ast.InterfaceToValue(input))))).Allowed()
	}
}
