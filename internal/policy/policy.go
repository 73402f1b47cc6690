// Package policy loads, checks and compiles tollbar.yaml.
package policy

import (
	"math/big"
	"path/filepath"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/factfile"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// DefaultSessionExpiry is how long an idle session lasts, unless a policy says otherwise.
const DefaultSessionExpiry = 7 * 24 * time.Hour

// Policy is a compiled policy. It does not change, and is safe for concurrent use.
type Policy struct {
	File string
	Dir  string
	Name string
	// Fingerprint is a hash of the policy, what it extends, its vars, its schema files and its definitions. It is only
	// for comparing, since whoever also has the policy's Text could test guesses at its secrets.
	Fingerprint string
	// Digest names the policy in records. It is the fingerprint, until a gate keys that of a policy with secrets.
	Digest string
	Files  []string // those that the fingerprint covers
	DryRun bool
	Sealed bool // as in its Options

	Approvers      []string
	ApprovalExpiry time.Duration
	SessionExpiry  time.Duration
	Sizes          strictjson.Options
	Error          *expr.Expr // true for a result that is a failure
	MCP            MCP
	UsesTrust      bool // some expression calls trusted()
	UsesOrigins    bool // some tool is judged by origins, or some expression calls origin()
	MayReadPrompt  bool // some expression mentions it
	UsesRoot       bool // some expression may read session.root, or calls disposable()
	UsesDisposable bool
	UsesJudge      bool
	UsesSQL        bool
	Ledger         Ledger
	Watch          settings.Watch
	Coding         *coding.Lists // nil unless some expression calls concerns()

	DefinitionsFile string
	Definitions     tooldef.Set // nil when the state holds the pins

	Facts     map[string]*Fact
	FactKinds map[string]expr.Fact
	Rules     []*Rule   // all of them, in file order
	Limits    []*Limit  // likewise
	Permits   []*Permit // those that name a table

	// Warnings are likely mistakes that still leave the policy safe to load.
	Warnings yamldoc.Problems
	// Notes say what is no mistake but may surprise, such as an inherited rule that is replaced.
	Notes yamldoc.Problems

	screen    screen.Screen
	servers   []Server
	judge     judge.Settings
	models    func() (map[string]Model, error)
	webhooks  []settings.Webhook
	slack     *Slack
	variables []string // that it names
	named     []string // files, likewise

	vars          map[string]any
	hasSecretVars bool // some var has a variable's value, or spells out a secret
	text          func() *Text

	presetLists []string // as in the composer

	nodes     map[*expr.Expr]*yamldoc.Node // where each expression is written
	global    *entry
	sandboxes map[string]*Sandbox
	exact     map[string]*entry
	globs     []*entry

	tools *cache.Cache[toolKey, *Tool]
}

// WithDigest returns the same policy under another digest.
func (p *Policy) WithDigest(digest string) *Policy {
	renamed := *p
	renamed.Digest = digest
	return &renamed
}

// OwnFiles returns, in full, the policy and each file that it relies on.
func (p *Policy) OwnFiles() (all []string) {
	for _, name := range slices.Concat(p.Files, p.named) {
		name, _ = filepath.Abs(name) // Load has found the working folder
		all = append(all, name)
	}
	return all
}

// Stamp returns a text that changes when one of the policy's files does.
func (p *Policy) Stamp() string { return textfile.Stamp(p.Files...) }

// Mode says whether a check stops a call or only notes that it would.
type Mode string

// The modes. A check with none follows the policy.
const (
	Enforce Mode = "enforce"
	DryRun  Mode = "dry-run"
)

// Check is what rules and limits have in common.
type Check struct {
	Name string
	// ID is the name, after the tool entry's if it has one. Counters and
	// approvals are stored under it.
	ID      string
	When    *expr.Expr
	Else    event.Verdict
	Message string
	Mode    Mode
	File    string // where it is written: a path, or preset:NAME
	Line    int
	Asking

	tools []string     // narrows a check that stands at the top of the policy
	body  []*expr.Expr // the expressions that are evaluated if When holds; some may be nil
}

// Rule is a condition on one call.
type Rule struct {
	Check
	// It has one of these, or for `ask: true` none.
	Require *expr.Expr
	Decider *Server
	Judge   string

	Timeout time.Duration         // of a hook
	Shown   map[string]*expr.Expr // to the judge, by their text
}

// IsOutside reports whether someone outside the gate answers the rule.
func (r *Rule) IsOutside() bool { return r.Decider != nil || r.Judge != "" }

// Limit bounds what calls add up to.
type Limit struct {
	Check
	Sum            *expr.Expr // nil counts calls
	Per            []*expr.Expr
	Max            *expr.Expr
	Window         time.Duration // zero never resets
	ReleaseOnError bool
	Exact          bool // keys that differ only in case, spacing or Unicode form have counters of their own

	// FixedMax returns Max if it is the same for every call, and otherwise nil.
	FixedMax func() *big.Rat
	// MaxDigest returns a short text that changes when Max is edited.
	MaxDigest func() string

	counted []string // the names and globs of its tools
}

// Fact is knowledge that does not come from the model. It has one of From,
// File, URL and Query.
type Fact struct {
	Name string

	From   []string
	Each   *expr.Expr
	Key    []*expr.Expr
	Value  *expr.Expr
	MaxAge time.Duration
	// KeyIsInCall says that the key is known without the result.
	KeyIsInCall bool

	File *factfile.File

	URL     string
	Headers map[string]string

	Query, Database string
	Timeout         time.Duration
}

// IsLive reports whether reading the fact asks another service.
func (f *Fact) IsLive() bool { return f.URL != "" || f.Query != "" }

// Binding is an argument that the gate sets.
type Binding struct {
	Argument string
	Value    *expr.Expr
}

// entry is one item under `tools`, or the top of the policy.
type entry struct {
	pattern string
	order   int
	key     *yamldoc.Node
	fields  map[string]*yamldoc.Node

	schemas []writtenSchema
	extra   bool
	answer  bool
	format  string
	grants  Grants
	bind    []Binding
	lets    map[string]*expr.Expr
	rules   []*Rule
	limits  []*Limit
	marks   []*Mark
	permit  *Permit
	trust   []*expr.Expr
	reads   []argumentRead

	effect         origin.Effect
	targets        []string
	returnsRecords bool
}

// argumentRead is a place where the policy names an argument.
type argumentRead struct {
	expr.Use
	node  *yamldoc.Node
	tools []string // the patterns of the tools that it is read for
}
