package event

import "encoding/json"

// Verdict is the gate's answer. Anything but Allow stops the call.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
	Ask   Verdict = "ask"
	// Unknown comes only from a replay that lacks one of a rule's inputs.
	Unknown Verdict = "unknown"
)

// Reason names the stage that stopped an event.
type Reason string

// The reasons, in the order of the pipeline.
const (
	OK                 Reason = "ok"
	RequestInvalid     Reason = "request_invalid"
	Frozen             Reason = "frozen"
	ToolNotAllowlisted Reason = "tool_not_allowlisted"
	ToolChanged        Reason = "tool_changed"
	ArgumentsInvalid   Reason = "arguments_invalid"
	SchemaMissing      Reason = "schema_missing"
	GrantMissing       Reason = "grant_missing"
	ContentBlocked     Reason = "content_blocked"
	RuleFailed         Reason = "rule_failed"
	RuleError          Reason = "rule_error"
	LimitExceeded      Reason = "limit_exceeded"
	Unavailable        Reason = "unavailable"
	ResultInvalid      Reason = "result_invalid"
	// FeatureOff stops a use of MCP's resources, prompts, sampling or roots. Only a record has it.
	FeatureOff Reason = "feature_off"
	// HostRefused stops a connection through the proxy of `tollbar run`. Only a record has it.
	HostRefused Reason = "host_refused"
)

// Decision answers an event. Its zero value allows nothing.
type Decision struct {
	ID             json.RawMessage `json:"id,omitempty"`
	Record         int64           `json:"record,omitempty"`
	Tool           string          `json:"tool,omitempty"`
	ArgumentsValid bool            `json:"argumentsValid"`
	ToolAllowed    bool            `json:"toolAllowed"`
	Grant          []string        `json:"grant,omitzero"` // the caller's grants
	Verdict        Verdict         `json:"decision"`
	Reason         Reason          `json:"reason"`
	Rule           string          `json:"rule,omitempty"`
	Message        string          `json:"message,omitempty"`    // for the model
	Evaluations    []Evaluation    `json:"evaluations,omitzero"` // for the operator
	DryRun         Verdict         `json:"dryRun,omitempty"`
	Approval       string          `json:"approval,omitempty"`
	Confirmable    bool            `json:"confirmable,omitempty"` // the caller's own user can answer some of it
	RetryAfter     int64           `json:"retryAfter,omitempty"`  // seconds

	// What to run or pass on. Only an allowed event has one.
	Arguments json.RawMessage   `json:"arguments,omitempty"`
	Permit    string            `json:"permit,omitempty"` // for the tool, never the model
	Result    json.RawMessage   `json:"result,omitempty"`
	Text      *string           `json:"text,omitempty"`
	Tools     []json.RawMessage `json:"tools,omitzero"`
	Detected  []string          `json:"detected,omitzero"`

	// Whole is the event's, as it may be passed on.
	Whole json.RawMessage `json:"-"`
	// DelegatedToHost marks an ask that the host's own prompt decides. It has been charged, and has its Arguments.
	DelegatedToHost bool `json:"-"`
	// Question is what that prompt asks its user.
	Question string `json:"-"`
	// Type is that of the event.
	Type Type `json:"-"`
	// Checked has the id of each rule and limit that applied, and whether it held.
	Checked []Check `json:"-"`
}

// Evaluation is one objection to an event.
type Evaluation struct {
	Rule       string            `json:"rule"`
	Verdict    Verdict           `json:"verdict"`
	Rationale  string            `json:"rationale"`
	Expression string            `json:"expression,omitempty"` // a failed rule's `require`, for its author
	Values     map[string]string `json:"values,omitempty"`     // what the rule saw
	DryRun     bool              `json:"dryRun,omitempty"`
}

// Check says that a rule or limit applied to a call.
type Check struct {
	ID   string `json:"id"`
	Held bool   `json:"held"`
}

// Allowed reports whether the event may go on. A bare "allow" is not enough:
// the rest of the decision must agree with it.
func (d *Decision) Allowed() bool {
	if d.Verdict != Allow || d.Reason != OK {
		return false
	}
	return d.ArgumentsValid && d.ToolAllowed || d.DryRun == Deny || d.DryRun == Ask
}

// Explain tells the model why an event was stopped and what it can do next.
func (d *Decision) Explain() string {
	if d.Verdict == Ask {
		return "Not run: a person must approve this call first. " + d.Message +
			" Tell the user that request " + d.Approval +
			" is waiting. Once it is approved, repeat the call with the same arguments."
	}
	if d.Type == Result {
		return "The tool ran, so do not repeat the call, but its result is withheld (" + string(d.Reason) +
			"): " + d.Message
	}
	return "Refused (" + string(d.Reason) + "): " + d.Message
}

// Notice is Explain for where it stands among a model's own words, in place of a call or a reply.
func (d *Decision) Notice() string {
	if d.Type == Reply {
		return "\n[Tollbar withheld the rest of this reply. " + d.Message + "]\n"
	}
	return "\n[Tollbar stopped a call of " + d.Tool + ". " + d.Explain() + "]\n"
}
