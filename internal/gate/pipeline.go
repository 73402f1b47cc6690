package gate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// stages run in this order, outside any transaction, until one denies. An error is a failure of the state, which
// no rule and no dry run may absorb.
var stages = slices.Concat([]func(*call) error{
	(*call).findRoot,
	(*call).parse,
	(*call).checkFrozen,
	(*call).checkAllowlist,
	(*call).bind,
	(*call).addDefaults,
	(*call).checkSchema,
	(*call).checkGrants,
}, laterStages)

var laterStages = []func(*call) error{
	(*call).screenArguments,
	(*call).checkRewrite,
	(*call).addApplied,
	(*call).classify,
	(*call).checkRules,
	(*call).checkOrigins,
	(*call).noteCall,
	(*call).evaluateMarks,
	(*call).findRedactions,
	(*call).findChanges,
	(*call).describeWrite,
	(*call).checkSandbox,
	(*call).askDeciders,
	(*call).askJudge,
	(*call).evaluateShown,
}

// largeArguments is the size from which arguments are costly to parse and to mask.
const largeArguments = 256 << 10

// stagesForLarge are the same stages, with those first that do not read the arguments. A small call keeps the usual
// order, so that its answer says whether its arguments were valid.
var stagesForLarge = slices.Concat([]func(*call) error{
	(*call).findRoot,
	(*call).checkFrozen,
	(*call).checkAllowlist,
	(*call).checkGrants,
	(*call).parse,
	(*call).bind,
	(*call).addDefaults,
	(*call).checkSchema,
}, laterStages)

// call is one attempt to decide a call.
type call struct {
	gate   *Gate
	policy *policy.Policy
	ctx    context.Context
	event  *event.Event
	inputs evalInputs

	seeksPaused bool // its session has not been searched for a paused call that it repeats
	restarts    int  // how many paused calls have had its place

	// controls has what operators have set: freezes, pins and applied suggestions.
	controls   store.Reader
	definition *tooldef.Definition
	tool       *policy.Tool
	scope      expr.Scope
	budget     expr.Budget
	dryBudget  expr.Budget     // of the checks in a dry run, which must not use up what the others need
	sentArgs   map[string]any  // before binding and redaction
	arguments  json.RawMessage // what runs, if anything does

	frozen, toolAllowed, argumentsValid bool

	objections []objection
	settled    bool // a stage has denied, so later objections do not count
	detected   []string
	checked    []event.Check
	charges    []*limit.Charge
	changes    []session.FactRange // the facts that it may change
	marks      []*mark.Change
	redactions []string // the detectors whose placeholders are in its arguments
	note       *origin.Note
	write      *permits.Write

	ruling *judge.Ruling
	shown  map[string]shownValues // by the id of a check

	// A second attempt keeps these.
	opinions    map[*policy.Rule]cachedOpinion
	lastRuling  *cachedRuling
	showsLimits bool // a limit with `show` has been found to ask

	// Set by prepare.
	record          *draft
	sent, running   session.Pairing // with the arguments as they came, and as they run
	maskedDigests   map[string]string
	maskedParts     map[*limit.Charge][]maskedPart
	approvalKey     func() string // it hashes the arguments once
	restartKey      string        // the approvalKey, if it is restartable
	deliveryDigest  string
	transcriptEntry *transcriptEntry

	// Set in the transaction.
	tags            map[string]string
	held            bool // it asks because of its session, whatever the rules of its tool
	delegatedToHost bool // to the host's prompt
	request         *approval.Bound
	remembered      []ledger.Remembered // the answers to earlier calls that it relies on
	recalled        []ledger.Remembered // those of them that answer its asks
	claims          *permits.Claims
}

// decide decides a call. A repeat that cannot take the place of its first try is decided as any other call.
func (g *Gate) decide(ctx context.Context, e *event.Event) (event.Decision, error) {
	d, err := g.decideWith(ctx, e, g.replacementBy(e), true)
	if found, isRepeat := errors.AsType[*pausedTryError](err); isRepeat {
		d, err = g.decideWith(ctx, e, g.resumption(e, found.paused), false)
	}
	if errors.Is(err, errNotReplaced) {
		return g.decideWith(ctx, e, nil, false)
	}
	return d, err
}

// decideWith judges a call, commits the decision, and signs its permit. If what it was judged by changes before the
// commit, it judges again. The replacement may be nil. With seeksPaused, a paused call's repeat gets a pausedTryError.
func (g *Gate) decideWith(
	ctx context.Context, e *event.Event, replacing *replacement, seeksPaused bool,
) (d event.Decision, err error) {
	if err := g.CheckRestore(ctx); err != nil {
		return d, err
	}
	c := new(call)
	err = g.untilSettled(e, func() (err error) {
		var state store.Reader = g.store.View(ctx)
		if replacing != nil {
			if state, err = replacing.preview(state); err != nil {
				return err
			}
		}
		last := c
		c = g.newCallOn(ctx, e, state)
		c.inputs.fetched, c.opinions, c.lastRuling = last.inputs.fetched, last.opinions, last.lastRuling
		c.showsLimits, c.seeksPaused = last.showsLimits, seeksPaused
		controls := &store.ReadSet{Reader: c.inputs.state}
		c.controls = controls
		if !g.services.SendsRequests { // or a frozen caller could cause one more request
			controls.Memory = g.cachedControls
		}
		if err := g.calls.judge(c); err != nil {
			g.cachedControls.Purge()
			return err
		}
		if err := errors.Join(c.watchFiles(), c.prepare()); err != nil {
			return err
		}
		for _, shown := range c.shown {
			shown.mask(c.record.mask)
		}
		if replacing != nil {
			d, err = replacing.commit(c, controls)
			return err
		}
		return g.store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
			d, err = c.commit(tx, controls)
			return err
		}, controls.Plan, g.planEvent(e), c.plan)
	})
	if err == nil {
		g.calls.committed(ctx, g)
		c.inputs.project.await()
	}
	if d.Verdict == event.Ask {
		g.HurryAnnouncements()
	}
	if err != nil || c.claims == nil {
		return d, err
	}
	if d.Permit, err = g.keys.Permit(ctx, c.claims); err != nil {
		return c.void(d.Record, err)
	}
	return d, nil
}

// newCall starts an attempt to decide a call.
func (g *Gate) newCall(ctx context.Context, e *event.Event) *call {
	return g.newCallOn(ctx, e, g.store.View(ctx))
}

func (g *Gate) newCallOn(ctx context.Context, e *event.Event, state store.Reader) *call {
	c := &call{gate: g, policy: g.Policy, ctx: ctx, event: e, controls: state}
	c.inputs = evalInputs{
		policy: g.Policy, facts: g.services.Facts, keys: g.keys,
		ctx: ctx, event: e, state: state, trust: session.TrustOf(state, e, g.recentWords),
	}
	c.inputs.originOf = c.inputs.trust.Origin
	c.scope = expr.Scope{
		Tool: e.Tool, Cwd: e.Cwd, Now: state.Now(), Caller: &e.Caller, Facts: g.Policy.FactKinds,
		Inputs: &c.inputs, Machine: g.machine, OnClaim: c.inputs.noteClaim,
	}
	return c
}

// judge runs the stages until one denies.
func (c *call) judge() error {
	order := stages
	if len(c.event.Arguments) > largeArguments && len(c.event.Tool) <= tooldef.MaxName {
		order = stagesForLarge
	}
	return c.runStages(order, func() bool { return c.settled })
}

// runStages runs the stages until isDone.
func (c *call) runStages(order []func(*call) error, isDone func() bool) error {
	for _, stage := range order {
		if err := admission.Run(c.ctx); err != nil { // the last stage may have given up the slot, to wait
			return err
		}
		c.scope.Budget = &c.budget
		err := stage(c)
		if err := cmp.Or(err, c.inputs.stateErr); err != nil {
			return err
		}
		c.settled = c.isDenied()
		if isDone() {
			break
		}
	}
	return nil
}

func (c *call) parse() error {
	c.parseArguments(c.event.Arguments)
	c.sentArgs = maps.Clone(c.scope.Args) // binding changes only the top level
	return nil
}

// parseArguments makes raw the arguments that are judged and run. It objects unless they are one JSON object.
func (c *call) parseArguments(raw json.RawMessage) {
	if len(raw) == 0 || string(bytes.TrimSpace(raw)) == "null" { // both mean no arguments
		raw = json.RawMessage("{}")
	}
	value, err := c.policy.Sizes.Parse(raw)
	args, isObject := value.(map[string]any)
	switch {
	case err != nil:
		err = fmt.Errorf("in the arguments, %w", err)
	case !isObject:
		err = fmt.Errorf(`the arguments are %s; send one JSON object, such as {"name": "value"}`, strictjson.Kind(raw))
	case c.event.Tool == "" || len(c.event.Tool) > tooldef.MaxName:
		err = fmt.Errorf("a call needs a tool's name, of at most %d bytes", tooldef.MaxName)
	}
	if err != nil {
		c.object(objection{verdict: event.Deny, reason: event.RequestInvalid, message: invalidMessage(err)})
		return
	}
	c.scope.Args, c.arguments = args, raw
}

// checkAllowlist finds the tool in the policy, and checks its pin and its description.
func (c *call) checkAllowlist() error {
	definition, withheld, err := c.gate.catalog().DefinitionOf(c.controls, c.event, c.event.Tool)
	if err != nil {
		return err
	}
	c.findTool(definition)
	switch {
	case !c.tool.Listed:
		c.deny(event.ToolNotAllowlisted, "The tool %q is not available. Use one of the listed tools.", c.event.Tool)
	case (definition == nil || withheld != "") && c.isBarredFromServer():
		return c.checkGrants()
	case withheld != "":
		c.deny(event.ToolChanged, withheldFormat, c.event.Tool, withheld)
	default:
		c.toolAllowed = true
		c.screenDescription(definition)
	}
	return nil
}

// findTool sets what the policy says of the call's tool, which has this definition or none.
func (c *call) findTool(definition *tooldef.Definition) {
	c.definition = definition
	if c.event.Host.Hook != "" {
		c.tool = c.policy.HookedTool(c.event.Tool, definition)
	} else {
		c.tool = c.policy.Tool(c.event.Tool, definition)
	}
	c.scope.Lets = c.tool.Lets
}

// isBarredFromServer reports whether the tool is one of a server that the caller's grants do not reach. Such a server
// is not started, so its tools are in no list, and the grants are the reason to give.
func (c *call) isBarredFromServer() bool {
	isServers := c.policy.ServerOf(c.event.Tool) != ""
	return isServers && !c.gate.isDry("") && !c.tool.Grants.Admits(c.event.Caller.Grants)
}

// bind sets the arguments that the policy binds. A dry run never softens it: it says who the call acts for.
func (c *call) bind() error {
	for _, b := range c.tool.Bind {
		if err := c.bindOne(b); err != nil {
			message := fmt.Sprintf("%q is set by the gate: %v.", b.Argument, err)
			c.object(objection{verdict: verdictOn(err), reason: event.ArgumentsInvalid, message: message})
			return nil
		}
	}
	return nil
}

func (c *call) bindOne(b policy.Binding) error {
	value, err := b.Value.JSON(&c.scope)
	if err != nil {
		return err
	}
	if value == nil || value == "" {
		return fmt.Errorf("the host gave no value for %s", b.Value.Source)
	}
	members, err := c.policy.Sizes.Object(c.arguments)
	if err == nil {
		err = members.ExactKeys(b.Argument)
	}
	if err != nil {
		return err
	}
	if given, ok := c.scope.Args[b.Argument]; ok && strictjson.Digest(given) != strictjson.Digest(value) {
		return errors.New("leave it out of the call")
	}
	c.scope.Args[b.Argument] = value
	c.arguments = members.With(b.Argument, strictjson.Encode(value)).JSON()
	return nil
}

func (c *call) checkSchema() error {
	if c.tool.Unusable != nil {
		c.deny(event.SchemaMissing, "The tool %q is disabled, because %v.", c.event.Tool, c.tool.Unusable)
		return nil //nolint:nilerr // the call is denied, and the stage itself has not failed
	}
	c.scope.Declared = c.tool.Arguments
	if err := c.tool.Arguments.Check(c.scope.Args); err != nil {
		c.deny(event.ArgumentsInvalid, "The arguments are not valid: %v.", err)
		return nil
	}
	c.argumentsValid = !c.settled
	return nil
}

func (c *call) checkGrants() error {
	missing := c.tool.Grants.Missing(c.event.Caller.Grants)
	if missing == nil {
		return nil
	}
	message := fmt.Sprintf("The tool %q needs a grant that the caller does not have: %v.", c.event.Tool, missing)
	dry := c.gate.isDry("") && c.gate.reachesServerOf(c.event.Tool, c.event.Caller.Grants)
	c.object(objection{verdict: event.Deny, reason: event.GrantMissing, dry: dry, message: message})
	return nil
}

// classify gives an MCP tool its class for this call, if the policy leaves that to the gate.
func (c *call) classify() error {
	c.tool = c.policy.Classified(c.tool, c.event.Tool, c.event.Host.Hook, c.definition, c.scope.Args)
	c.scope.Hook, c.scope.Foreign = c.event.Host.Hook, c.tool.Foreign
	return nil
}

// checkRules runs every rule, so that their order cannot change the verdict,
// and works out what each limit would charge.
func (c *call) checkRules() error {
	if c.tool.Mistake != nil {
		c.deny(event.RuleError, "The tool %q is disabled, because %v.", c.event.Tool, c.tool.Mistake)
	}
	for _, rule := range c.tool.Rules {
		if rule.IsOutside() || !c.applies(&rule.Check) {
			continue
		}
		if rule.Require == nil {
			c.fail(&rule.Check, "the tool has `ask: true`")
			continue
		}
		holds, err := rule.Require.Bool(&c.scope)
		switch {
		case errors.Is(err, expr.ErrDynamicLine) && rule.Else == event.Ask: // no line could get worse from this rule
			c.fail(&rule.Check, "part of the line is unknown until it runs")
		case err != nil:
			c.cannotCheck(&rule.Check, rule.Require, err)
		case !holds:
			c.failCondition(rule)
		default:
			c.pass(&rule.Check)
		}
	}
	for _, l := range c.tool.Limits {
		if c.applies(&l.Check) {
			c.measure(l)
		}
	}
	return nil
}

// useBudgetOf charges expressions to a check's budget, until the next check or stage begins.
func (c *call) useBudgetOf(check *policy.Check) {
	c.scope.Budget = &c.budget
	if c.gate.isDry(check.Mode) {
		c.scope.Budget = &c.dryBudget
	}
}

// applies begins a check, and evaluates its `when`. If that fails, it objects and returns false.
func (c *call) applies(check *policy.Check) bool {
	c.useBudgetOf(check)
	c.inputs.doubted = nil
	if check.When == nil {
		return true
	}
	applies, err := check.When.Bool(&c.scope)
	if err != nil {
		c.cannotCheck(check, check.When, err)
	}
	return applies
}
