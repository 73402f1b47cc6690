package cli

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tollbar/tollbar/internal/authoring/clientconfig"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/schemas"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// writePolicy writes a new policy, or adds to the one that exists. A server may quote its settings in its tools'
// definitions, so no file that has those is easier to read than the settings.
func (c *clientRun) writePolicy(taken []*clientconfig.Server) error {
	info, err := os.Stat(c.file.Path)
	if err != nil {
		return err
	}
	mode := info.Mode().Perm()&0o044 | 0o600
	c.starter.Tools = tooldef.Set{}
	for _, s := range taken {
		maps.Copy(c.starter.Tools, s.Tools)
	}
	if c.existing != nil {
		return c.extendPolicy(taken, mode)
	}
	c.starter.Servers = clientconfig.ServersYAML(taken)
	text, tests, err := c.starter.Write()
	if err != nil {
		return err
	}
	dir := filepath.Dir(c.policyFile)
	file, err := yamledit.New(c.policyFile, append(text, '\n'))
	if err == nil {
		err = clientconfig.AddRules(file, taken, dir)
	}
	if err != nil {
		return err
	}
	pins, err := c.starter.Tools.JSON()
	if err != nil {
		return err
	}
	files := []newFile{
		{c.starter.Policy, "the policy", file.Text()},
		{testFileOf(c.starter.Policy), "its tests", tests},
		{c.starter.Definitions, count(len(c.starter.Tools), "tool") + ", pinned", pins},
	}
	if _, err := os.Lstat(filepath.Join(dir, c.starter.Schema)); err != nil {
		files = append(files, newFile{c.starter.Schema, "completion in your editor", schemas.Policy})
	}
	return c.create(dir, files, mode)
}

// extendPolicy adds the tools, and then their servers.
// A server that the policy has from an earlier run keeps its entry.
func (c *clientRun) extendPolicy(taken []*clientconfig.Server, mode os.FileMode) error {
	if info, err := os.Stat(c.existing.DefinitionsFile); err == nil && info.Mode().Perm()&0o044&^mode != 0 {
		if err := os.Chmod(c.existing.DefinitionsFile, info.Mode().Perm()&mode); err != nil {
			return err
		}
	}
	done, err := c.starter.Extend(c.existing)
	if err != nil {
		return err
	}
	c.printExtension(done)
	added := slices.DeleteFunc(slices.Clone(taken), func(s *clientconfig.Server) bool {
		return c.existing.AddressOf(s.Prefix) != ""
	})
	if len(added) == 0 {
		return nil
	}
	file, err := yamledit.Read(c.policyFile)
	if err != nil {
		return err
	}
	if err := file.Add([]string{"servers"}, clientconfig.ServersYAML(added)); err != nil {
		return err
	}
	if err := clientconfig.AddRules(file, added, c.existing.Dir); err != nil {
		return err
	}
	if _, err := policy.Load(c.policyFile, policy.Options{Text: file.Text()}); err != nil {
		return fmt.Errorf("the settings are unchanged, because the policy would not load with these servers:\n%w", err)
	}
	return file.Write()
}
