package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// freeMethods are the methods, beside those of tools, that need no feature to be open.
var freeMethods = []string{
	"initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen", "elicitation/create",
	"tasks/get", "tasks/result", "tasks/update", "tasks/cancel", "tasks/list",
	"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/message",
	"notifications/tasks", "notifications/tasks/status", "notifications/elicitation/complete",
}

// featureUse is what a message would do with a feature.
type featureUse struct {
	gate.FeatureUse
	invalid error
}

// featureOf returns the feature that a method belongs to, or that a careless peer could take it for.
// Any other method belongs to policy.Methods.
func featureOf(method string) policy.Feature {
	family, _, _ := strings.Cut(strings.TrimPrefix(strictjson.Fold(method), "notifications/"), "/")
	for _, f := range []policy.Feature{policy.Resources, policy.Prompts, policy.Sampling, policy.Roots} {
		if strings.TrimSpace(family) == string(f) {
			return f
		}
	}
	return policy.Methods
}

// useOf translates a request or notification. It returns nil if that needs no feature.
// Server is the name of the server that sent it, if one did.
func useOf(method string, params strictjson.Object, server string) *featureUse {
	if slices.Contains(freeMethods, method) {
		return nil
	}
	use := &featureUse{FeatureUse: gate.FeatureUse{Feature: featureOf(method), Method: method}}
	switch method {
	case "resources/list", "resources/templates/list", "prompts/list", "roots/list",
		"notifications/resources/list_changed", "notifications/prompts/list_changed",
		"notifications/roots/list_changed":
	case "resources/read", "resources/subscribe", "resources/unsubscribe", "notifications/resources/updated":
		use.Names, use.invalid = []string{params.Text("uri")}, params.ExactKeys("uri")
	case "prompts/get":
		use.Names, use.Arguments = []string{params.Text("name")}, params.Get("arguments")
		use.invalid = params.ExactKeys("name", "arguments")
	case "sampling/createMessage":
		use.Names = []string{server}
	case "completion/complete":
		use.readCompletion(params)
	default:
		use.Names = []string{""} // what it reaches is unknown, so the whole feature must be open
		if use.Feature == policy.Methods {
			use.Names = []string{method}
		}
	}
	return use
}

// readCompletion fills in the use of a completion, which belongs to the prompt or template that it is for.
func (use *featureUse) readCompletion(params strictjson.Object) {
	ref := members(params.Get("ref"))
	use.invalid = cmp.Or(params.ExactKeys("ref", "argument", "context"), ref.ExactKeys("type", "name", "uri"))
	if ref.Text("name") != "" && ref.Text("uri") != "" {
		use.invalid = errors.New("its ref has both a name and a uri")
	}
	typed := slices.DeleteFunc(slices.Clone(params), func(m strictjson.Member) bool {
		return m.Name != "argument" && m.Name != "context"
	})
	use.Arguments = typed.JSON()
	switch ref.Text("type") {
	case "ref/prompt":
		use.Feature, use.Names = policy.Prompts, []string{ref.Text("name")}
	case "ref/resource":
		argument, earlier := members(params.Get("argument")), members(params.Get("context"))
		use.invalid = cmp.Or(use.invalid, argument.ExactKeys("name", "value"), earlier.ExactKeys("arguments"))
		values := members(earlier.Get("arguments")).With(argument.Text("name"), quote(argument.Text("value")))
		use.Feature, use.Names = policy.Resources, []string{fillTemplate(ref.Text("uri"), values)}
	default:
		use.Names = []string{use.Method}
	}
}

var templatePart = lazy.Regexp(`\{[^{}]*\}`)

// fillTemplate returns the URI that a template names so far. A variable with no value stays as it is written.
func fillTemplate(template string, values strictjson.Object) string {
	return templatePart().ReplaceAllStringFunc(template, func(part string) string {
		var given []string
		for name := range strings.SplitSeq(strings.Trim(part, "{}+#./;?&"), ",") {
			if value := values.Text(strings.TrimSuffix(name, "*")); value != "" {
				given = append(given, value)
			}
		}
		if given == nil {
			return part
		}
		operator := strings.Trim(part[1:2], "+")
		if !strings.Contains("#./;?&", operator) {
			operator = ""
		}
		return operator + strings.Join(given, "/")
	})
}

// decide has the gate decide and record a use.
func (p *proxy) decide(ctx context.Context, from *origin, use *featureUse) (d event.Decision) {
	e := &event.Event{
		Type: event.MCP, Caller: from.caller, Session: p.Session, Traceparent: from.traceparent, Invalid: use.invalid,
	}
	e.Host.MCP = &event.MCPRequest{Method: use.Method, OverHTTP: from.headers != nil}
	if use.Feature == policy.Methods { // a peer can make up any number of those
		e.Host.MCP.Method = "_OTHER"
	}
	p.Share.Compute(ctx, use.Arguments, func(ctx context.Context) { d = p.Gate.UseFeature(ctx, e, use.FeatureUse) })
	return d
}

// allowedNames returns the names of a use that the gate allows. The open and the closed ones get a record each.
func (p *proxy) allowedNames(ctx context.Context, from *origin, use gate.FeatureUse) []string {
	var open, closed []string
	for _, name := range use.Names {
		if p.opens(use.Feature, name) {
			open = append(open, name)
		} else {
			closed = append(closed, name)
		}
	}
	if closed != nil {
		use.Names = closed
		p.decide(ctx, from, &featureUse{FeatureUse: use})
	}
	if open == nil {
		return nil
	}
	use.Names = open
	if d := p.decide(ctx, from, &featureUse{FeatureUse: use}); !d.Allowed() {
		return nil
	}
	return open
}

func (p *proxy) isOpen(f policy.Feature) bool { return p.Gate.Features(f).IsOpen(f) }

func (p *proxy) opens(f policy.Feature, name string) bool { return p.Gate.Features(f).Opens(f, name) }

// admitFromClient decides what a client's request or notification does with features, and edits it to match.
// If it returns false, it has refused the message.
func (p *proxy) admitFromClient(ctx context.Context, m *message) bool {
	if use := useOf(m.method, m.params, ""); use != nil {
		d := p.decide(ctx, m.from, use)
		if !d.Allowed() {
			p.refuseUse(m, &d)
			return false
		}
		if m.method == "completion/complete" {
			for _, screened := range members(d.Arguments) {
				m.replace(screened.Value, "params", screened.Name)
			}
		} else if d.Arguments != nil {
			m.replace(d.Arguments, "params", "arguments")
		}
	}
	if m.method == "subscriptions/listen" {
		if err := p.narrowSubscription(ctx, m); err != nil {
			p.refuse(m, invalidParams, err.Error())
			return false
		}
	}
	return true
}

func (p *proxy) refuseUse(m *message, d *event.Decision) {
	if m.id != nil { // an honest client tells of its roots whatever the server knows of them, so that is not logged
		p.sendRefusal(m, refusalCode(d), d.Explain())
	}
}

// refusalCode returns the JSON-RPC error code for a refusal. A feature that is off looks like one that the peer lacks,
// which clients cope with.
func refusalCode(d *event.Decision) int {
	if d.Reason == event.FeatureOff {
		return methodNotFound
	}
	return invalidRequest
}

// narrowSubscription leaves in a subscriptions/listen only what the client may hear of.
// The server's acknowledgement tells the client what is left.
func (p *proxy) narrowSubscription(ctx context.Context, m *message) error {
	wanted := members(m.params.Get("notifications"))
	err := cmp.Or(m.params.ExactKeys("notifications"), wanted.ExactKeys("resourceSubscriptions", "taskIds"))
	if err != nil {
		return err
	}
	uris := wanted.Get("resourceSubscriptions")
	allowed := p.allowedNames(ctx, m.from,
		gate.FeatureUse{Feature: policy.Resources, Method: m.method, Names: texts(uris, "")})
	isAllowed := func(uri string) bool { return slices.Contains(allowed, uri) }
	m.replace(keepItems(uris, "", isAllowed), "params", "notifications", "resourceSubscriptions")
	m.replace(keepItems(wanted.Get("taskIds"), "", p.hasTask), "params", "notifications", "taskIds")
	return nil
}

// admitInputs decides the answers that a request of the newer protocol carries. A server there keeps no state, so it
// would take an answer to a question that it never asked. If it returns false, it has refused the request.
func (p *proxy) admitInputs(ctx context.Context, m *message) bool {
	if err := m.params.ExactKeys("inputResponses"); err != nil {
		p.refuseUse(m, new(p.decide(ctx, m.from, &featureUse{gate.FeatureUse{Method: m.method}, err})))
		return false
	}
	for _, response := range members(m.params.Get("inputResponses")) {
		var use gate.FeatureUse
		answer := members(response.Value)
		switch {
		case hasKeyLike(answer, "roots") && p.isOpen(policy.Roots):
			m.replace(p.allowedRoots(ctx, m.from, response.Value), "params", "inputResponses", response.Name)
			continue
		case hasKeyLike(answer, "roots"):
			use = gate.FeatureUse{Feature: policy.Roots, Method: "roots/list", Names: texts(answer.Get("roots"), "uri")}
		case hasKeyLike(answer, "model") || hasKeyLike(answer, "role"):
			use = gate.FeatureUse{
				Feature: policy.Sampling, Method: "sampling/createMessage", Names: []string{p.hub.serverFor(m)},
			}
		default:
			continue
		}
		if d := p.decide(ctx, m.from, &featureUse{FeatureUse: use}); !d.Allowed() {
			p.refuseUse(m, &d)
			return false
		}
	}
	return true
}

// allowedRoots returns a client's result with only the roots that the gate allows.
func (p *proxy) allowedRoots(ctx context.Context, from *origin, raw json.RawMessage) json.RawMessage {
	result := members(raw)
	if !hasKeyLike(result, "roots") {
		return raw
	}
	roots := result.Get("roots")
	allowed := p.allowedNames(ctx, from,
		gate.FeatureUse{Feature: policy.Roots, Method: "roots/list", Names: texts(roots, "uri")})
	kept := keepItems(roots, "uri", func(uri string) bool { return slices.Contains(allowed, uri) })
	result = withoutOtherCases(result, "roots")
	if kept != nil {
		result = result.With("roots", kept)
	}
	return result.JSON()
}

// admitFromServer reports whether a server's request or notification may reach the client. A refused request
// gets an error. A notification is nobody's use, so it leaves no record, and passes if it belongs to no feature.
func (p *proxy) admitFromServer(m *message) bool {
	use := useOf(m.method, m.params, p.hub.senderOf(m))
	switch {
	case use == nil:
		return true
	case m.id == nil && use.Feature == policy.Methods:
		return true
	case m.id == nil:
		isClosed := func(name string) bool { return !p.opens(use.Feature, name) }
		return use.invalid == nil && p.isOpen(use.Feature) && !slices.ContainsFunc(use.Names, isClosed)
	}
	d := p.decide(context.Background(), &origin{caller: p.Caller}, use)
	if !d.Allowed() {
		p.Log.Warn("refused a server's request", "method", m.method, logging.QuoteKey, d.Explain())
		p.server.send(errorLine(m.id, refusalCode(&d), d.Explain()))
	}
	return d.Allowed()
}

// checkInputRequests decides the requests that a server of the newer protocol puts inside a result or a task's status.
func (p *proxy) checkInputRequests(from *origin, server string, result strictjson.Object) error {
	if err := result.ExactKeys("inputRequests"); err != nil {
		return err
	}
	for _, asked := range members(result.Get("inputRequests")) {
		request := members(asked.Value)
		if err := request.ExactKeys("method", "params"); err != nil {
			return err
		}
		use := useOf(request.Text("method"), members(request.Get("params")), server)
		if use == nil {
			continue
		}
		if d := p.decide(context.Background(), from, use); !d.Allowed() {
			return errors.New("the server's request for input is stopped. " + d.Explain())
		}
	}
	return nil
}
