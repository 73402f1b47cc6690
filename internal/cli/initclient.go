package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/clientconfig"
	"github.com/tollbar/tollbar/internal/authoring/starter"
	"github.com/tollbar/tollbar/internal/front/hook/hostconfig"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
)

// clientRun is one run of `init --client`.
type clientRun struct {
	*app
	path      string
	yes, undo bool

	file     *clientconfig.File
	servers  []*clientconfig.Server
	existing *policy.Policy // nil if the policy is yet to be written
	starter  starter.Starter
	state    string
}

// withClientFlags makes init take its servers from a client's settings when --client is given.
func (a *app) withClientFlags(cmd *cobra.Command) *cobra.Command {
	c := &clientRun{app: a}
	flags := cmd.Flags()
	flags.StringVar(&c.path, "client", "", "guard all the servers in this settings `FILE` of an MCP client")
	flags.BoolVarP(&c.yes, "yes", "y", false, "with --client, do not ask first")
	flags.BoolVar(&c.undo, "undo", false, "with --client, put the servers back and take the gate out")
	plain := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, server []string) error {
		switch {
		case c.undo && !flags.Changed("client"):
			return errors.New("say which settings to restore: tollbar init --client FILE --undo")
		case !flags.Changed("client"):
			return plain(cmd, server)
		case len(server) > 0 || a.serverURL != "" || flags.Changed("preset") || a.settings.Policy.Definitions != "":
			return errors.New("--client takes the servers from the settings, so it goes with no server, --url, " +
				"--preset or --definitions")
		}
		return c.run(cmd.Context())
	}
	return withoutVariables(cmd, "client", "yes", "undo")
}

func (c *clientRun) run(ctx context.Context) (err error) {
	c.file, err = clientconfig.Open(c.path)
	if err != nil {
		return err
	}
	if c.undo {
		return c.restore()
	}
	c.servers, err = c.file.Servers()
	if err != nil {
		return err
	}
	if err := c.findPolicy(); err != nil {
		return err
	}
	if len(c.taken()) > 0 {
		c.printPlan()
		if err := c.agree("Start these servers, and make these changes?"); err != nil {
			return err
		}
		if err := c.listTools(ctx); err != nil {
			return err
		}
	}
	if err := c.install(); err != nil {
		return err
	}
	return c.reportLeft()
}

func (c *clientRun) taken() []*clientconfig.Server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *clientconfig.Server) bool { return !s.IsTaken() })
}

// agree returns errNo unless a person has said yes, on the terminal or with the flag.
func (c *clientRun) agree(question string) error {
	switch {
	case c.yes:
		return nil
	case !isTerminal(c.stdin):
		c.warnf("Nothing was started or changed, since there is no terminal to ask on. " +
			"To go ahead, run this again with --yes.")
		return errNo
	case !c.confirm(question):
		c.warnf("Nothing was started or changed.")
		return errNo
	}
	return nil
}

// findPolicy settles the policy, the state and the servers' names. Settings that have a gate keep its policy and state.
func (c *clientRun) findPolicy() (err error) {
	if inUse := c.file.GateFlag("--policy"); inUse != "" {
		if _, err := os.Stat(inUse); err != nil {
			return fmt.Errorf("the gate's policy is gone (%w); put it back, or run this with --undo and then without",
				err)
		}
		if (c.policyFlag.Changed || c.policyFile != defaultPolicy) && !c.file.Uses(c.policyFile) {
			return fmt.Errorf("the gate in these settings uses %s; leave out --policy, or first run this with --undo",
				inUse)
		}
		c.policyFile = inUse
		c.settings.Gate.State = cmp.Or(c.file.GateFlag("--state"), c.settings.Gate.State)
		c.settings.Gate.KeyDir = c.file.GateFlag("--key-dir")
	}
	c.policyFile, err = filepath.Abs(c.policyFile)
	if err != nil {
		return err
	}
	c.starter = newStarter(c.policyFile)
	var inPolicy []policy.Server
	if _, err := os.Lstat(c.policyFile); err == nil {
		c.existing, err = c.loadPolicySettings()
		if err != nil {
			return fmt.Errorf("%w\nmend that policy, or name a new one with --policy", err)
		}
		c.starter.Name, inPolicy = c.existing.Name, c.existing.WrittenServers()
	}
	c.file.NameServers(c.servers, inPolicy)

	c.state, err = store.Locate(c.settings.Gate.State, c.starter.Name)
	switch {
	case c.state == store.InMemory:
		return errors.New("nobody could answer the asks of a gate whose state is in memory; give --state a folder")
	case store.IsPostgres(c.state) && hasPassword(c.state):
		return errors.New("others can read a command line's password; take it out of --state, and put it in ~/.pgpass")
	}
	return err
}

func (c *clientRun) printPlan() {
	c.printf("These servers of %s will be started once, to list their tools:", c.file.Path)
	for _, s := range c.taken() {
		c.printf("  %s: %s", s.Label(), s.Summary())
	}
	verb := "written to"
	if c.existing != nil {
		verb = "added to"
	}
	c.printf("They will be %s %s. One gate will take their place in the settings, after a backup.", verb, c.policyFile)
	c.printf("Whatever could be a secret stays in the settings, and is shown here as ***.")
}

// install writes the policy and then the settings, so that no client is left with a gate that cannot start.
func (c *clientRun) install() error {
	taken := c.taken()
	if len(taken) == 0 && c.file.GateFlag("--policy") == "" {
		c.printf("No server was put behind a gate, and nothing was changed.")
		return nil
	}
	gate, err := c.gateCommand()
	if err != nil {
		return err
	}
	c.file.Install(gate, taken)
	if !c.file.IsEdited() {
		c.printf("%s has its gate, with %s. There is nothing to change.", c.file.Path, c.policyFile)
		return nil
	}
	if err := c.file.CheckUnchanged(); err != nil {
		return err
	}
	if len(taken) > 0 {
		c.printf("")
		if err := c.writePolicy(taken); err != nil {
			return err
		}
	} else {
		c.printf("A gate in %s is out of date: Tollbar has moved, or a project's copy of your servers differs.",
			c.file.Path)
		if err := c.agree("Update it?"); err != nil {
			return err
		}
	}
	backup, err := c.file.Save()
	if err != nil {
		return fmt.Errorf("%w\nthe client does not use the gate for these servers yet", err)
	}
	c.printf("Changed %s. Its backup holds the same secrets, so do not commit it: %s", c.file.Path, backup)
	c.printInstalled(taken)
	c.printSignIns(taken, gate)
	return nil
}

// gateCommand returns a command with every path in full, since a client starts it in a folder of its own.
func (c *clientRun) gateCommand() (gate clientconfig.Gate, err error) {
	gate.Flags, err = c.entryFlags(c.policyFile, c.state)
	if err != nil {
		return gate, err
	}
	gate.Program, err = hostconfig.OwnProgram()
	return gate, err
}

func (c *clientRun) printInstalled(taken []*clientconfig.Server) {
	c.printf("")
	for _, s := range taken {
		c.printf("Guarded %s: %s, named %s%s*", s.Label(), count(len(s.Tools), "tool"), s.Prefix, policy.Separator)
		if len(s.Ignored) > 0 {
			c.printf("  The gate has no use for its %s.", strings.Join(s.Ignored, ", "))
		}
		if s.Reaches(c.policyFile) || s.Reaches(c.file.Path) || s.Reaches(c.state) {
			c.printf("  Its folder holds the policy, the state or the settings. %s", reachAdvice[s.TakesPaths()])
		}
	}
	if c.existing != nil && c.existing.DryRun {
		c.warnf("note: the policy is in a dry run, and stops little; remove `mode: dry-run` to enforce it")
	}
	c.printf("")
	c.printf("Restart the client. Its own rules that name these tools need the new names.")
	c.printf("Resources, prompts and roots are off until the policy's `mcp` opens them.")
	c.printf("When a call needs your approval, the agent says so. To see it and answer:")
	flags := fmt.Sprintf("--state %q", c.state)
	c.printf("  tollbar approvals list %s", flags)
	c.printf("  tollbar approvals approve ID %s", flags)
	c.printf("To go back: tollbar init --client %q --undo", c.file.Path)
}

// printSignIns says how to sign in to the servers that need it.
func (c *clientRun) printSignIns(taken []*clientconfig.Server, gate clientconfig.Gate) {
	waiting := slices.DeleteFunc(slices.Clone(taken), func(s *clientconfig.Server) bool { return s.Auth == nil })
	if len(waiting) == 0 {
		return
	}
	flags := ""
	for pair := range slices.Chunk(gate.Flags, 2) {
		flags += fmt.Sprintf(" %s %q", pair[0], pair[1])
	}
	c.printf("")
	c.printf("The gate does not have the client's sign-ins. Before you restart the client, sign in and add the tools:")
	for _, s := range waiting {
		if s.Auth.Issuer != "" {
			c.printf("  # Signing in sends the client secret of %s to %q, which the server names as its issuer.",
				s.Prefix, s.Auth.Issuer)
		}
		if s.Written().Auth.ClientID != "" {
			c.printf("  # The OAuth client of %s must allow a redirect to http://127.0.0.1:PORT/callback.", s.Prefix)
		}
		c.printf("  tollbar login %s%s", s.Prefix, flags)
	}
	c.printf("  tollbar init%s", flags)
}

// reachAdvice is by whether the server has a rule on its paths.
var reachAdvice = map[bool]string{
	true:  "A rule refuses any path that leads to them.",
	false: "No argument says which files it changes, so move them out of its reach.",
}

// reportLeft names each server that stays outside the gate. It returns errNo if one of them is in use.
func (c *clientRun) reportLeft() (err error) {
	for _, s := range c.servers {
		if s.Skipped != "" {
			c.printf("Unchanged: %s, since %s.", s.Label(), s.Skipped)
		}
		if s.Problem == "" {
			continue
		}
		c.warnf("NOT GUARDED: %s", s.Label())
		for line := range strings.SplitSeq(s.Problem, "\n") {
			c.warnf("  %s", line)
		}
		err = errNo
	}
	if err != nil {
		c.warnf("Those entries are as they were, and the client still uses them directly. " +
			"Mend or remove them, and run this again.")
	}
	return err
}

// restore is --undo.
func (c *clientRun) restore() error {
	policyFile := c.file.GateFlag("--policy")
	restored, notes, err := c.file.Undo()
	if err != nil {
		return err
	}
	for _, note := range notes {
		c.warnf("note: %s", note)
	}
	if !c.file.IsEdited() && policyFile != "" {
		return errNo
	} else if !c.file.IsEdited() {
		c.printf("There is nothing to undo in %s.", c.file.Path)
		return nil
	}
	c.printf("The gate will leave %s, and %s will be put back: %s",
		c.file.Path, count(len(restored), "server"), strings.Join(restored, ", "))
	if err := c.agree("Go ahead?"); err != nil {
		return err
	}
	backup, err := c.file.Save()
	if err != nil {
		return err
	}
	c.printf("Done. Restart the client. The policy and the state are kept, and so are the backups, such as %s", backup)
	if c.file.GateFlag("--policy") != "" {
		return errNo
	}
	return nil
}
