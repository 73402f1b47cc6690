package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/front/hook/hostconfig"
	"github.com/tollbar/tollbar/internal/state/store"
)

// installRun is one run of `hook install` or `hook uninstall`.
type installRun struct {
	hookRun
	global, dryRun bool
	host           *hostconfig.Host
	file           *hostconfig.File
}

func (a *app) hookInstallCommands() []*cobra.Command {
	in := &installRun{hookRun: hookRun{app: a, timeout: hook.Deadline}}
	return []*cobra.Command{
		in.command("install", "Put the hook into a coding agent's settings, and test it", in.install),
		in.command("uninstall", "Take the hook out of a coding agent's settings", in.uninstall),
	}
}

func (in *installRun) command(name, short string, run func(*cobra.Command) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:       name + " HOST",
		Short:     short,
		Long:      short + ".\n\nHOST is one of " + strings.Join(hook.Hosts, ", ") + ".",
		Args:      takes(1, 1),
		ValidArgs: hook.Hosts,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if in.host, err = hostconfig.Find(args[0]); err != nil {
				return err
			}
			path, err := in.host.Path(in.global)
			if err != nil {
				return err
			}
			if in.file, err = in.host.Open(path); err != nil {
				return fmt.Errorf("%w\nit is unchanged; mend it, and run this again", err)
			}
			return run(cmd)
		},
	}
	cmd.Flags().BoolVar(&in.global, "global", false,
		"change your own settings, for every project (default: those of this folder)")
	cmd.Flags().BoolVar(&in.dryRun, "dry-run", false, "only show the change")
	return withoutVariables(in.withFlags(cmd), "global", "dry-run")
}

func (in *installRun) install(cmd *cobra.Command) error {
	if err := in.host.CheckShell(); err != nil {
		return err
	}
	command, err := in.hookLine(cmd)
	if err != nil {
		return err
	}
	earlier, wasInstalled := in.file.Installed()
	if err := in.file.Install(command); err != nil {
		return err
	}
	if !in.dryRun { // the test makes the state and a record
		if err := in.host.Prove(cmd.Context(), command); err != nil {
			return fmt.Errorf("%w\n%s is unchanged", err, in.file.Path)
		}
	}
	if err := in.save("The hook is already installed in %s.", "Installed the hook in %s."); err != nil {
		return err
	}
	if err := cmp.Or(in.installStandIn(command), in.trust()); err != nil {
		return err
	}
	if wasInstalled {
		for _, change := range earlier.Changes(command) {
			in.printf("%s", change)
		}
	}
	if !in.dryRun {
		in.printf("The gate answered a test event. %s", in.host.Remaining)
	}
	if in.server != "" && in.tokenFile == "" {
		in.printf("The token is not in the settings: start %s with TOLLBAR_TOKEN set, or install with --token-file.",
			in.host.Name)
	}
	off := in.file.Switches()
	warnings := slices.Concat(off, in.file.Doubts())
	if !in.dryRun {
		warnings = append(warnings, in.file.Gaps()...)
	}
	if in.host.Caveat != "" {
		in.printf("Note that %s.", in.host.Caveat)
	}
	for _, warning := range warnings {
		in.warnf("tollbar: %s", warning)
	}
	if len(off) > 0 {
		return errNo
	}
	return nil
}

// installStandIn guards the ways to start the host that read only the user's settings.
func (in *installRun) installStandIn(command hostconfig.Command) error {
	standIn, err := in.file.StandIn()
	if standIn == nil && err == nil {
		return nil
	}
	if err == nil {
		err = standIn.Install(command)
	}
	if err == nil {
		err = in.write(standIn,
			"Added a stand-in to %s. It runs only in this project, and guards "+in.host.SkippingStart+".")
	}
	if err != nil {
		return fmt.Errorf("%w\nso %s would skip the hook; mend that, and run this again", err, in.host.SkippingStart)
	}
	return nil
}

func (in *installRun) trust() error {
	changed, err := in.file.Trust(in.dryRun)
	switch {
	case err != nil:
		return fmt.Errorf("%w\nso the hook is not trusted, and %s skips it; "+
			"mend that and run this again, or trust it in /hooks", err, in.host.Name)
	case changed != "" && in.dryRun:
		in.printf("It would trust the hook in %s.", changed)
	case changed != "":
		in.printf("Trusted the hook in %s.", changed)
	}
	return nil
}

func (in *installRun) uninstall(*cobra.Command) error {
	in.file.Uninstall()
	if err := in.save("There is no hook of Tollbar's in %s.", "Removed the hook from %s."); err != nil {
		return err
	}
	// A stand-in that cannot be read does nothing without the project's hook.
	if standIn, err := in.file.StandIn(); standIn != nil && err == nil {
		standIn.Uninstall()
		if err := in.write(standIn, "Removed its stand-in from %s."); err != nil {
			return err
		}
	}
	for _, other := range in.host.Inspect() {
		if other.Path != in.file.Path {
			in.printf("It is still in %s.", other.Path)
		}
	}
	return nil
}

// save shows the lines that change in the host's settings, and writes them.
func (in *installRun) save(unchanged, changed string) error {
	lines := in.file.Change()
	if len(lines) == 0 {
		in.printf(unchanged, in.file.Path)
		return nil
	}
	for _, line := range lines {
		in.printf("%s", strings.ReplaceAll(line, "\t", "  "))
	}
	return in.write(in.file, changed)
}

// write saves a file that has changed, unless this is a dry run, and says so.
func (in *installRun) write(f *hostconfig.File, done string) error {
	if len(f.Change()) == 0 {
		return nil
	}
	if in.dryRun {
		done = "This is a dry run, so %s is unchanged."
	} else if err := f.Save(); err != nil {
		return err
	}
	in.printf(done, f.Path)
	return nil
}

// hookLine returns the command to install. Every path in it is absolute, since a host runs its hooks from any folder.
func (in *installRun) hookLine(cmd *cobra.Command) (c hostconfig.Command, err error) {
	c.Flags = map[string]string{"server": in.server, "timeout": cmd.Flag("timeout").Value.String()}
	if cmd.Flags().Changed("log-format") && in.logFormat == jsonLog {
		c.Flags["log-format"] = string(jsonLog)
	}
	if c.Program, err = hostconfig.OwnProgram(); err != nil {
		return c, err
	}
	if in.server == "" {
		err = in.localFlags(c.Flags)
	} else {
		err = in.checkRemoteFlags(cmd)
	}
	if err != nil {
		return c, err
	}
	for name, path := range map[string]string{
		"policy": in.policyFile, "definitions": in.settings.Policy.Definitions, "key-dir": in.settings.Gate.KeyDir,
		"token-file": in.tokenFile,
	} {
		if path == "" {
			continue
		} else if c.Flags[name], err = filepath.Abs(path); err != nil {
			return c, err
		}
	}
	if all := fmt.Sprint(c); !utf8.ValidString(all) {
		return c, fmt.Errorf("a settings file can hold only UTF-8; rename what is not, in %q", all)
	}
	return c, nil
}

func (in *installRun) localFlags(flags map[string]string) error {
	if in.tokenFile != "" {
		return errors.New("--token-file needs --server")
	}
	p, err := in.loadPolicy()
	if err != nil {
		return fmt.Errorf("%w\nthe hook would refuse every call, so it is not installed; "+
			"`tollbar init --preset coding` writes a policy", err)
	}
	state, err := store.Locate(in.settings.Gate.State, p.Name)
	switch {
	case err != nil:
		return err
	case state == store.InMemory:
		return errors.New("each event is a process of its own, " +
			"so a state in memory would forget every limit and approval; give --state a folder")
	case store.IsPostgres(state) && hasPassword(state):
		return errors.New("a settings file is no place for a password; take it out of --state, and put it in ~/.pgpass")
	}
	var grants strings.Builder
	if err := csv.NewWriter(&grants).WriteAll([][]string{in.grants()}); err != nil {
		return err
	}
	flags["state"], flags["session"] = state, in.session
	flags["agent"], flags["user"], flags["grant"] = in.caller.Agent, in.caller.User, strings.TrimSpace(grants.String())
	if in.settings.Gate.KeyDir == "" {
		flags["key-dir"], err = store.KeyDir(state)
	}
	return err
}

func hasPassword(database string) bool {
	u, err := url.Parse(database)
	if err != nil {
		return true // most often a password that was not escaped
	}
	_, has := u.User.Password()
	query, _ := url.QueryUnescape(u.RawQuery)
	return has || strings.Contains(strings.ToLower(query), "password") ||
		strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

func (in *installRun) checkRemoteFlags(cmd *cobra.Command) error {
	if !isHTTPURL(in.server) {
		return errors.New("give --server as an http:// or https:// URL")
	} else if strings.ContainsAny(in.server, "@?#") {
		return errors.New("a settings file is no place for a password or token; " +
			"give --server a plain URL, and the token in --token-file")
	}
	for _, name := range []string{"agent", "user", "grant", "session"} {
		if cmd.Flag(name).Changed {
			return fmt.Errorf("with --server, the token says who calls; leave out --%s", name)
		}
	}
	return nil
}
