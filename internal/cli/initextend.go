package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/authoring/starter"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
)

// extend adds to an existing policy the tools that it lacks.
func (a *app) extend(ctx context.Context, s starter.Starter, server []string) error {
	p, err := a.loadPolicySettings()
	if err != nil {
		return err
	}
	servers, err := a.servers(p, server)
	if err != nil {
		return err
	}
	given := a.settings.Policy.Definitions
	isNamed := len(servers) > 0 && servers[0].Name == ""
	if isNamed && slices.ContainsFunc(p.ServerNames(), func(name string) bool { return p.AddressOf(name) != "" }) {
		const format = "%s has `servers`, whose tools carry a prefix; " +
			"add this server there, and run `tollbar init` alone"
		return fmt.Errorf(format, a.policyFile)
	}
	switch {
	case isNamed || len(servers) > 0 && given == "":
		s.Tools, err = a.listServers(ctx, servers, true)
	case cmp.Or(given, p.DefinitionsFile) != "":
		s.Tools, err = tooldef.ReadFile(cmp.Or(given, p.DefinitionsFile))
	}
	if err == nil && given != "" {
		s.Definitions, err = starter.PathFrom(p.Dir, given)
	}
	if err != nil {
		return err
	}
	done, err := s.Extend(p)
	if err != nil {
		return err
	}
	if len(done.Added) == 0 && len(servers) == 0 && given == "" {
		const format = "%s exists, and init overwrites nothing; to add a server's tools, give --url URL or -- SERVER"
		return fmt.Errorf(format, a.policyFile)
	}
	a.printExtension(done)
	if !done.IsFirst || len(done.Added) == 0 {
		return nil
	}
	return a.addTests(s, done.Added)
}

// addTests writes the tests of the tools that a policy was given, unless it has a file of tests.
func (a *app) addTests(s starter.Starter, added []string) error {
	dir, base := filepath.Split(a.policyFile)
	name := testFileOf(base)
	if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
		return nil
	}
	maps.DeleteFunc(s.Tools, func(name string, _ *tooldef.Definition) bool { return !slices.Contains(added, name) })
	_, tests, err := s.Write()
	if err != nil {
		return err
	}
	return a.create(dir, []newFile{{name, "its tests", tests}}, 0o644)
}

func (a *app) printExtension(done starter.Extension) {
	if len(done.Added) == 0 {
		a.printf("There is no new tool to add to %s.", a.policyFile)
	} else {
		a.printf("Added %s to %s: %s", count(len(done.Added), "tool"), a.policyFile, strings.Join(done.Added, ", "))
	}
	if done.Pinned > 0 {
		a.printf("Pinned %s in %s.", count(done.Pinned, "definition"), done.PinFile)
	}
	for _, tool := range done.LeftOut {
		a.warnf("left out %s", tool)
	}
	if len(done.Unreviewed) > 0 {
		const format = "note: these are not as they were pinned, so they are withheld until `tollbar pin`: %s"
		a.warnf(format, strings.Join(done.Unreviewed, ", "))
	}
	if len(done.Added) == 0 {
		return
	}
	if done.PinFile == "" {
		a.warnf("note: the policy has no `definitions` file, so if the gate withholds the new tools, run `tollbar pin`")
	}
	a.printf("Next, read the new entries. To keep a tool out, comment its entry out.")
}
