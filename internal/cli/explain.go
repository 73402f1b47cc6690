package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/explain"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// defaultShellHost is the host whose hook is taken to report a shell line.
const defaultShellHost = "claude-code"

// explainFlags says which call to explain, beyond its tool and arguments.
type explainFlags struct {
	line, tool, host, cwd, prompt string
	isShell, live                 bool
}

func (a *app) explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain TOOL JSON | --shell LINE | RECORD",
		Short: "Say why a call was or would be stopped, and what would change that",
		Long: `Say what was or would be decided about a call, which value caused that, and what change to the
policy would alter it. Explain changes no state, runs no tool, and exits 0 whatever the
decision.

RECORD is the number of a record in the ledger, or the id of a request for approval.`,
		Example: `  tollbar explain refund '{"order_id": "A1", "amount": 120}' --grant refund
  tollbar explain --shell 'git push origin main'
  tollbar explain 42`,
		Args: takes(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.isShell = cmd.Flags().Changed("shell")
			if problem := f.check(cmd, args); problem != "" {
				return usageError(cmd, problem)
			}
			return a.explain(cmd.Context(), f, args)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.line, "shell", "", "judge a shell `LINE`, as a coding agent's hook would")
	flags.StringVar(&f.tool, "tool", "", "with --shell, the `NAME` of the shell tool (default: the policy's)")
	flags.StringVar(&f.host, "host", "",
		"judge the call as behind the hook of this `HOST` (default with --shell: "+defaultShellHost+")")
	flags.StringVar(&f.cwd, "cwd", "", "the call's working `DIR` (default behind a hook: this one)")
	flags.StringVar(&f.prompt, "prompt", "", "what the user said before the call, as `TEXT`")
	flags.BoolVar(&f.live, "live", false,
		"use the real fact sources, hook rules, classifiers and judge, in place of reporting \"unknown\"")
	return a.withJSONFlag(a.withCallerFlags(withoutVariables(cmd, "shell", "tool", "host", "prompt")))
}

// check says what is wrong with the command line, or returns "".
func (f explainFlags) check(cmd *cobra.Command, args []string) string {
	switch {
	case f.isShell && len(args) > 0:
		return "--shell takes the whole line as one argument; put it in quotes"
	case f.isShell && strings.TrimSpace(f.line) == "":
		return "--shell needs a line, such as 'git push'"
	case f.isShell:
		return ""
	case f.tool != "":
		return "--tool goes with --shell"
	case len(args) == 0:
		return "name a tool and its arguments, a shell line, or a record"
	case len(args) == 2 && (!json.Valid([]byte(args[1])) || !strings.HasPrefix(strings.TrimSpace(args[1]), "{")):
		return `the arguments must be one JSON object, such as '{"amount": 120}'`
	case len(args) == 2:
		return ""
	}
	if number, id := recordIn(args[0]); number <= 0 && id == "" {
		return fmt.Sprintf("%.80q is no record's number and no approval's id; "+
			"a tool needs its arguments after it, if only '{}'", args[0])
	}
	for _, name := range []string{"agent", "user", "grant", "session", "host", "cwd", "prompt", "live"} {
		if cmd.Flags().Changed(name) {
			return "--" + name + " is for a call that has not been made; a record has all that it was judged by"
		}
	}
	return ""
}

// recordIn reads an argument as a record's number, or as an approval's id.
func recordIn(argument string) (number int64, approval string) {
	argument = strings.ToLower(strings.TrimSpace(argument))
	if strings.HasPrefix(argument, "ap_") {
		return 0, argument
	}
	number, _ = strconv.ParseInt(strings.TrimPrefix(argument, "#"), 10, 64) // anything else is 0
	return number, ""
}

func (a *app) explain(ctx context.Context, f explainFlags, args []string) error {
	p, err := a.loadPolicy()
	if err != nil {
		return err
	}
	config := a.settings.Gate
	if !f.live || len(args) == 1 {
		config.Connect = outside.Offline
	}
	x, err := explain.Open(ctx, p, config)
	if err != nil {
		return err
	}
	defer x.Close() // nothing was written
	var e *explain.Explanation
	if len(args) == 1 {
		e, err = a.explainRecord(ctx, x, p, args[0])
	} else {
		e, err = a.explainCall(ctx, x, p, f, args)
	}
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			ID string `json:"id"`
			*explain.Explanation
		}{cmp.Or(strings.TrimPrefix(strconv.FormatInt(e.Record, 10), "0"), e.Tool), e})
	}
	a.printExplanation(e)
	return nil
}

func (a *app) explainRecord(
	ctx context.Context, x *explain.Explainer, p *policy.Policy, argument string,
) (*explain.Explanation, error) {
	location, err := store.Locate(a.settings.Gate.State, p.Name)
	if err != nil {
		return nil, err
	}
	if !store.Exists(location) {
		return nil, fmt.Errorf("%w in %s; give the gate's --state or --policy", errNoState, location)
	}
	number, approval := recordIn(argument)
	if approval != "" {
		return x.Approval(ctx, approval)
	}
	return x.Record(ctx, number)
}

func (a *app) explainCall(
	ctx context.Context, x *explain.Explainer, p *policy.Policy, f explainFlags, args []string,
) (_ *explain.Explanation, err error) {
	defaults := a.decoder(p)
	call := event.Event{
		Type: event.Call, Caller: defaults.Caller, Session: defaults.Session, Host: event.Host{Hook: f.host},
	}
	if f.isShell {
		call.Host.Hook = cmp.Or(f.host, defaultShellHost)
	}
	if call.Host.Hook != "" {
		if err := hook.CheckHost(call.Host.Hook); err != nil {
			return nil, err
		}
		call.Caller.Agent, f.cwd = cmp.Or(call.Caller.Agent, call.Host.Hook), cmp.Or(f.cwd, ".")
	}
	if f.cwd != "" {
		if call.Cwd, err = filepath.Abs(f.cwd); err != nil {
			return nil, err
		}
	}
	if f.prompt != "" {
		if err := x.Assume(ctx,
			&event.Event{Type: event.Prompt, Caller: call.Caller, Session: call.Session, Text: f.prompt}); err != nil {
			return nil, err
		}
	}
	if f.isShell {
		call.Tool = cmp.Or(f.tool, explain.ShellTool(p))
		return x.Shell(ctx, call, f.line)
	}
	call.Tool, call.Arguments = args[0], json.RawMessage(args[1])
	return x.Call(ctx, &call)
}

func (a *app) printExplanation(e *explain.Explanation) {
	field := func(name, text string) {
		if text != "" {
			a.printf("  %-10s %s", name, text)
		}
	}
	a.printf("%s", e.Summary)
	if e.Record > 0 {
		field("record", fmt.Sprintf("%d, at %s", e.Record, localTime(e.Time)))
	}
	if arguments, err := strictjson.Marshal(e.Arguments); err == nil && e.Arguments != nil {
		field("arguments", string(arguments))
	}
	var passed []string
	for _, p := range e.Passed {
		passed = append(passed, p.Rule)
	}
	field("passed", strings.Join(passed, ", "))
	asItWas := func(written string) {
		label := "as it was"
		for line := range strings.Lines(written) {
			field(label, strings.TrimSuffix(line, "\n"))
			label = ""
		}
	}
	if e.PolicyChanged && len(e.Causes) == 0 { // then these are why it ran
		for _, p := range e.Passed {
			asItWas(p.Written)
		}
	}
	for _, c := range e.Causes {
		a.printf("")
		a.printf("%s", headingOf(c))
		field("command", c.Command)
		field("at fault", strings.Join(c.Words, " "))
		field("why", c.Why)
		field("message", c.Message)
		asItWas(c.Written)
		for i, change := range c.Changes {
			name := "or"
			if i == 0 {
				name = "to change"
			}
			field(name, strings.TrimPrefix(change.Place.String()+": "+change.Text, ": "))
			if typed := cmp.Or(change.Write, change.Run); typed != "" {
				field("", "  "+typed)
			}
		}
	}
	if len(e.Notes) > 0 {
		a.printf("")
	}
	for _, note := range e.Notes {
		a.printf("%s", note)
	}
}

// headingOf writes "deny: cap (tollbar.yaml:12)".
func headingOf(c explain.Cause) string {
	heading := string(c.Verdict) + ": " + c.Rule
	switch {
	case c.DryRun:
		heading = "would " + heading
	case c.Verdict == event.Allow:
		heading = "noted: " + c.Rule
	}
	if c.File != "" {
		heading += " (" + c.Place.String() + ")"
	}
	return heading
}
