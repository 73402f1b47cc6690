package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/front/hook/hostconfig"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/isolate/sandbox"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// diagnosis is the result of one check.
type diagnosis struct {
	ID      string `json:"id"`
	Status  string `json:"status"` // ok, warn or fail
	Message string `json:"message"`
}

// doctorRun is one run of `doctor`.
type doctorRun struct {
	*app
	ctx   context.Context
	found []diagnosis
}

func (a *app) doctorCommand() *cobra.Command {
	return a.withUserFlag(a.withJSONFlag(&cobra.Command{
		Use:   "doctor",
		Short: "Say what works here, and how to mend what does not",
		Long: `Check this installation, and say how to mend what does not work. Doctor starts the policy's
servers, has each key sign, tries the sandbox, and checks the installed hooks. It exits 1 if
anything does not work.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c := &doctorRun{app: a, ctx: cmd.Context()}
			p := c.checkPolicy()
			c.checkState(p)
			c.checkSandboxes(p)
			c.checkHooks()
			return c.print()
		},
	}))
}

// note records a check: as failed if there is an error, and else as ok with the message.
func (c *doctorRun) note(id string, err error, format string, args ...any) (ok bool) {
	if err != nil {
		c.found = append(c.found, diagnosis{id, "fail", err.Error()})
	} else {
		c.found = append(c.found, diagnosis{id, "ok", fmt.Sprintf(format, args...)})
	}
	return err == nil
}

func (c *doctorRun) warn(id, format string, args ...any) {
	c.found = append(c.found, diagnosis{id, "warn", fmt.Sprintf(format, args...)})
}

func (c *doctorRun) checkPolicy() *policy.Policy {
	if _, err := os.Stat(c.policyFile); err != nil && !c.policyFlag.Changed && c.policyFile == defaultPolicy {
		c.warn("policy", "there is no %s here; `tollbar init` writes one", defaultPolicy)
		return nil
	}
	p, err := c.loadPolicy()
	if !c.note("policy", err, "%s loads", c.policyFile) {
		return nil
	}
	for _, problem := range p.Lint() {
		c.warn("policy", "%s", problem)
	}
	if p.DryRun {
		c.warn("policy", "it is in a dry run, and stops little; remove `mode: dry-run` to enforce it")
	}
	_, noDestination := p.Destinations()
	_, noWebhook := p.Webhooks()
	_, noSlack := p.Slack()
	_, noModel := p.Models()
	servers, noServer := c.policyServers(p, nil)
	config := c.settings.Gate
	config.State, config.Rehearsal = store.InMemory, true
	g, err := gate.Open(c.ctx, p, config)
	if err == nil {
		err = g.Close()
	}
	c.note("variables", errors.Join(err, noDestination, cmp.Or(noWebhook, noSlack), noModel, noServer),
		"each one that the policy names is set")
	for _, s := range servers {
		c.checkServer(s)
	}
	return p
}

// checkServer lists a server's tools. It only warns of one that needs a user's credentials, since those of whoever
// runs this say nothing about the gate.
func (c *doctorRun) checkServer(s policy.Server) {
	id := "server " + s.Name
	if s.Auth != nil && s.Auth.Kind == policy.Exchange && os.Getenv(oauthclient.JWTVariable) == "" {
		c.warn(id, "it was not tried, since it needs a caller's JWT; give one in %s", oauthclient.JWTVariable)
		return
	}
	tools, err := c.listServers(c.ctx, []policy.Server{s}, false)
	if errors.Is(err, errNotSignedIn) {
		c.warn(id, "%v", err)
		return
	}
	c.note(id, err, "it lists %s", count(len(tools), "tool"))
}

func (c *doctorRun) checkState(p *policy.Policy) {
	if p == nil && c.settings.Gate.State == "" {
		return
	}
	location, err := c.stateLocation()
	if err == nil && !store.Exists(location) {
		c.warn("state", "there is none in %s yet; the first gate makes it", location)
		return
	}
	var ring *keys.Ring
	if err == nil {
		ring, err = c.settings.Gate.OpenState(c.ctx, location)
	}
	if err == nil {
		defer ring.Store.Close()
		defer ring.Close()
		err = store.Probe(c.ctx, ring.Store)
	}
	if !c.note("state", err, "%s can be written", store.Describe(location)) {
		return
	}
	if info, err := os.Stat(filepath.Join(location, store.FileName)); err == nil && info.Mode().Perm()&0o007 != 0 &&
		runtime.GOOS != "windows" {
		c.warn("state", "every user has access to it; run chmod -R go= on %s", location)
	}
	state := ring.Store.View(c.ctx)
	if skew := time.Until(state.Now()).Abs(); skew > 5*time.Second {
		c.warn("clock", "this machine and the database are %v apart, so permits may expire early or late; "+
			"run NTP on both", skew.Round(time.Second))
	}
	if frozen, _ := control.Freezes(state); len(frozen) > 0 {
		c.warn("freezes", "%s in force; `tollbar freeze --list` shows them", count(len(frozen), "freeze"))
	}
	if p != nil && p.Ledger.Keep > 0 {
		folder, err := gate.ArchiveFolder(p, location)
		if err == nil && folder == "" {
			err = gate.ErrNoArchive
		}
		c.note("archive", err, "records that are older than ledger.keep go to the folder %s", folder)
	}
	c.checkKeys(ring)
	latest, err := ledger.CheckLatest(state)
	if err == nil && c.namesPolicy() {
		to, _ := c.destinations() // checkPolicy has said what is wrong with those
		err = ledger.CheckCopies(state, to)
	}
	c.note("ledger", err, "it agrees with its checkpoint of %s; `tollbar ledger verify` checks each",
		count(latest.Size, "record"))
}

func (c *doctorRun) checkKeys(ring *keys.Ring) {
	all, err := keys.List(ring.Store.View(c.ctx))
	if err != nil {
		c.note("keys", err, "")
	}
	for _, k := range all {
		if k.Status == keys.Active {
			err := ring.Test(c.ctx, &k)
			if err != nil {
				err = fmt.Errorf("%w; restore it or give --key-dir, or else replace it with `tollbar keys rotate`", err)
			}
			c.note("key "+k.ID, err, "it signs for %v", k.Owner)
		}
	}
}

func (c *doctorRun) checkHooks() {
	for _, name := range hook.Hosts {
		host, err := hostconfig.Find(name)
		if err != nil {
			c.note("hook "+name, err, "")
			continue
		}
		installations := host.Inspect()
		for _, found := range installations {
			c.checkHook(host, found)
		}
		if len(installations) > 0 && host.Caveat != "" {
			c.warn("host "+name, "%s", host.Caveat)
		}
	}
}

func (c *doctorRun) checkHook(host *hostconfig.Host, found hostconfig.Installation) {
	id := "hook " + host.Name
	answered := host.Test(c.ctx, &found, c.settings.Gate.State)
	found.Faults = append(found.Faults, found.Gaps...)
	for _, fault := range found.Faults {
		c.note(id, fmt.Errorf("%s: %s", found.Path, fault), "")
	}
	for _, doubt := range found.Doubts {
		c.warn(id, "%s: %s", found.Path, doubt)
	}
	if answered && len(found.Faults) == 0 {
		c.note(id, nil, "%s: the gate answered a test event", found.Path)
	}
}

func (c *doctorRun) print() (failed error) {
	var table [][]string
	for _, d := range c.found {
		if d.Status == "fail" {
			failed = errNo
		}
		for line := range strings.Lines(d.Message) {
			table = append(table, []string{d.Status, d.ID, strings.TrimSpace(line)})
		}
	}
	if c.json {
		return cmp.Or(printEach(c.app, c.found), failed)
	}
	return cmp.Or(c.printTable(table), failed)
}

func (c *doctorRun) checkSandboxes(p *policy.Policy) {
	if p == nil || len(p.SandboxTools()) == 0 {
		c.checkSandbox("sandbox", sandbox.Default, false)
		return
	}
	for _, name := range p.SandboxTools() {
		c.checkSandbox("sandbox "+name, sandbox.Settings(p.Sandbox(name).Sandbox), true)
	}
}

func (c *doctorRun) checkSandbox(id string, s sandbox.Settings, needed bool) {
	isolation, err := s.Prove(c.ctx)
	if err != nil && !needed && !errors.Is(err, sandbox.ErrLeak) {
		c.warn(id, "no tool needs one yet, but %v", err)
		return
	}
	c.note(id, err, "a script under %s reached no canary file, variable or listener", isolation.Runtime)
	for _, key := range isolation.Unenforced {
		c.warn(id, "%s", unenforced(key))
	}
}
