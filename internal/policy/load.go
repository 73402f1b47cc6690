package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	policyKeys = yamldoc.Keys{
		"version", "name", "extends", "mode", "definitions", "approvers", "approval_expiry", "session_expiry", "vars",
		"servers", "models", "judge", "webhooks", "slack", "mcp", "screen", "sizes", "ledger", "watch",
		"error", "facts", "tools", "let", "rules", "limits",
	}
	sizeKeys = yamldoc.Keys{"event", "values", "depth", "digits", "exponent"}
)

// isFolderName reports whether a name can be a folder's. A pattern for every script's letters would slow each start.
func isFolderName(name string) bool {
	for i, r := range []rune(name) {
		if i >= 100 || !unicode.IsLetter(r) && !unicode.IsNumber(r) && (i == 0 || !strings.ContainsRune("._ -", r)) {
			return false
		}
	}
	return true
}

// Options change how a policy is loaded.
type Options struct {
	Definitions string // a file to use in place of the policy's own
	// SkipDefinitions leaves that file unread, for the commands that replace it or need only the policy's name.
	// They need no variable under `vars` either. Such a policy must decide no call.
	SkipDefinitions bool
	// Pinned is checked against if there is no such file. It comes from the state.
	Pinned tooldef.Set
	// Text is the policy itself, if it is in no file.
	Text []byte
	// Sealed is for a stranger's Text. It may name no file, and a gate reaches nothing outside for it.
	Sealed bool
	// Generated is for Text that the gate wrote around callers' names, in which a ${…} is no author's mistake.
	Generated bool
	// Deadline, if set, is when its expressions stop being compiled or evaluated. It also bounds their values.
	Deadline time.Time
	// Brief is for a process that decides one event. A preset's expressions are then compiled in full only when used.
	Brief bool
}

// loader holds what is needed only while a policy is read.
type loader struct {
	*Policy
	digest       hash.Hash
	deadline     time.Time
	isBrief      bool
	data         *expr.Data
	expandedVars *yamldoc.Node
	entries      []*entry
	references   []toolReference
	factReads    []argumentRead
	factFiles    []factFile
}

// toolReference is a place outside `tools` that names a tool.
type toolReference struct {
	pattern string
	node    *yamldoc.Node
	offset  int
}

// Load reads a policy, with all that it extends. If it has mistakes, the error is a yamldoc.Problems
// that holds all of them.
func Load(path string, options Options) (*Policy, error) {
	c, root, err := compose(path, options)
	if err != nil {
		return nil, err
	}
	l := &loader{
		Policy: &Policy{File: path, Dir: c.dir, exact: map[string]*entry{}, sandboxes: map[string]*Sandbox{}},
		digest: sha256.New(),
	}
	l.tools = cache.New[toolKey](maxCachedTools, maxCachedBytes, func(t *Tool) int { return t.footprint })
	l.Sealed, l.deadline, l.Notes = options.Sealed, options.Deadline, c.notes
	l.isBrief = options.Brief
	l.nodes = map[*expr.Expr]*yamldoc.Node{}
	l.presetLists = c.presetLists
	l.noteSources(c.sources)
	l.readVars(root.Get("vars"), !options.SkipDefinitions)
	l.variables = append(l.variables, readVariables(root.Without("vars"), !options.Generated)...)

	top := root.Fields(policyKeys)
	l.readSettings(root, top)
	if err := l.readDefinitions(top["definitions"], options); err != nil {
		return nil, errors.Join(c.err(), err)
	}
	l.readLedger(top["ledger"])
	l.readScreen(top["screen"])
	l.readServers(top["servers"])
	l.readWebhooks(top["webhooks"])
	l.readSlack(top["slack"])
	l.readJudge(top["judge"])
	l.readModels(top["models"])
	l.readFacts(top["facts"])
	l.Error = l.expression(top["error"], expr.Names{Vars: expr.ResultVars}, expr.Bool)
	l.readEntries(top)
	l.readWatch(top["watch"])
	l.readCoding(top["vars"], c.passedVars)
	l.crossCheck()
	if err := c.err(); err != nil {
		return nil, err
	}
	l.noteUnreadVars(top["vars"], c.passedVars)
	l.Notes = l.Notes.Sorted()
	l.Fingerprint = hex.EncodeToString(l.digest.Sum(nil))
	l.Digest = l.Fingerprint
	p := l.Policy
	p.hasSecretVars = len(l.data.Secrets) > 0
	p.text = sync.OnceValue(func() *Text { return p.makeText(c.sources) })
	return p, nil
}

// noteSources adds the policy's files and presets to its digest, and the files to those that it relies on.
func (l *loader) noteSources(sources []*source) {
	for i, s := range sources {
		if i > 0 { // text that moves from one file to the next changes the digest
			fmt.Fprintf(l.digest, "\x00%d\x00", len(s.Text))
		}
		l.digest.Write(s.Text)
		if i == 0 || !isPreset(s.name) {
			l.Files = append(l.Files, s.name)
		}
	}
}

func (o *Options) read(path string) (*yamldoc.Doc, error) {
	if o.Text != nil {
		return yamldoc.Parse(path, o.Text), nil
	}
	return yamldoc.Read(path)
}

func (l *loader) readSettings(root *yamldoc.Node, top map[string]*yamldoc.Node) {
	if top["version"] == nil {
		root.Fail("the policy has no version; start it with `version: 1`")
	}
	checkVersion(top["version"])
	l.Name = top["name"].Text()
	if !isFolderName(l.Name) {
		top["name"].Fail("the name becomes a folder, so use at most 100 letters, digits, spaces, dots, " +
			"hyphens and underscores")
	}
	l.DryRun = readMode(top["mode"]) == DryRun
	l.Approvers = top["approvers"].Texts()
	l.ApprovalExpiry = top["approval_expiry"].Duration(time.Hour)
	l.SessionExpiry = top["session_expiry"].Duration(DefaultSessionExpiry)
	l.MCP = readMCP(top["mcp"])

	sizes := top["sizes"].Fields(sizeKeys)
	l.Sizes = strictjson.Options{
		Bytes:    int(readByteSize(sizes["event"], int64(strictjson.Default.Bytes), "256B", "256MiB")),
		Values:   sizes["values"].Count(strictjson.Default.Values, 100_000_000),
		Depth:    sizes["depth"].Count(strictjson.Default.Depth, 1000),
		Digits:   sizes["digits"].Count(strictjson.Default.Digits, 10_000),
		Exponent: sizes["exponent"].Count(strictjson.Default.Exponent, 10_000),
	}
}

func checkVersion(n *yamldoc.Node) {
	if version := n.Text(); version != "1" && version != "" {
		n.Fail("this Tollbar reads policies of version 1, not %s; write `version: 1`, or upgrade", version)
	}
}

func readMode(n *yamldoc.Node) Mode { return Mode(n.Choice(string(Enforce), string(DryRun))) }

func readByteSize(n *yamldoc.Node, absent int64, least, most string) int64 {
	if n == nil {
		return absent
	}
	if size := yamldoc.ParseSize(n.Text()); yamldoc.ParseSize(least) <= size && size <= yamldoc.ParseSize(most) {
		return size
	}
	n.Fail("expected a size from %s to %s here, such as 512KiB or 64MB", least, most)
	return absent
}

func (l *loader) readDefinitions(n *yamldoc.Node, options Options) (err error) {
	l.DefinitionsFile = l.path(n)
	if options.Definitions != "" {
		l.DefinitionsFile = options.Definitions
	}
	if l.DefinitionsFile == "" {
		l.Definitions = options.Pinned
	} else if !options.SkipDefinitions {
		l.Definitions, err = tooldef.ReadFile(l.DefinitionsFile)
		l.Files = append(l.Files, l.DefinitionsFile)
	}
	if err != nil && options.Definitions == "" {
		n.Fail("%v; `tollbar pin -- SERVER` writes this file", err)
		return nil
	}
	for _, name := range l.Definitions.Names() {
		l.digest.Write(l.Definitions[name].Raw)
	}
	return err
}

func readTextMap(n *yamldoc.Node) map[string]string {
	texts := map[string]string{}
	for _, f := range n.Pairs() {
		texts[f.Name] = f.Value.Text()
	}
	return texts
}

// path reads a file's name, which is relative to the top file. Those in other files have been anchored.
func (l *loader) path(n *yamldoc.Node) string {
	name := n.Text()
	if name == "" {
		return ""
	}
	if l.Sealed {
		n.Fail("no file is read here; write what it holds into the policy, or leave this out")
		return ""
	}
	name = anchor(l.Dir, name)
	l.named = append(l.named, name)
	return name
}

// expression compiles a node. It returns nil if there is none, or it has mistakes.
func (l *loader) expression(n *yamldoc.Node, names expr.Names, want expr.Want) *expr.Expr {
	text := n.Text()
	if text == "" {
		return nil
	}
	if !n.KeepsLines() && expr.HasComment(text) {
		n.Fail("YAML joins these lines, so a // comment would hide all that follows it; " +
			"use a # comment above, or a | block")
		return nil
	}
	names.Deadline, names.Data = l.deadline, l.data
	names.KnownGood = l.isBrief && isPreset(n.File())
	e, issues := expr.Compile(text, names, want)
	for _, issue := range issues {
		n.Report(n.Problem(issue.Offset, "%s", issue.Message))
	}
	if e != nil {
		l.nodes[e] = n
		l.UsesTrust, l.UsesSQL = l.UsesTrust || e.UsesTrust, l.UsesSQL || e.UsesSQL
		l.UsesOrigins = l.UsesOrigins || e.UsesOrigins
		l.UsesDisposable = l.UsesDisposable || e.UsesDisposable
		l.UsesRoot = l.UsesRoot || e.UsesDisposable || e.Fields["root"] && strings.Contains(text, "session")
		l.MayReadPrompt = l.MayReadPrompt || strings.Contains(text, "prompt")
		for _, use := range slices.Concat(e.Tools, e.Sources) {
			l.references = append(l.references, toolReference{use.Path[0], n, use.Offset})
		}
	}
	return e
}

// site compiles the expressions that stand in one part of a policy, and notes
// which arguments they read.
type site struct {
	*loader
	names expr.Names
	tools []string
	reads *[]argumentRead
}

func (p site) compile(n *yamldoc.Node, want expr.Want) *expr.Expr {
	e := p.expression(n, p.names, want)
	if e != nil {
		for _, use := range e.Args {
			*p.reads = append(*p.reads, argumentRead{use, n, p.tools})
		}
	}
	return e
}

func (p site) compileEach(n *yamldoc.Node) (all []*expr.Expr) {
	for _, item := range n.OneOrMany() {
		all = append(all, p.compile(item, expr.Any))
	}
	return all
}

// toolPatterns reads a list of tools' names or globs.
func (l *loader) toolPatterns(n *yamldoc.Node) []string {
	if n != nil && len(n.OneOrMany()) == 0 {
		n.Fail("name at least one tool")
	}
	for _, item := range n.OneOrMany() {
		if pattern := item.Text(); pattern != "" {
			l.references = append(l.references, toolReference{pattern, item, 0})
		}
	}
	return n.Texts()
}
