package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/presets"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// maxComposed bounds the files and presets of one policy, and its servers that have a preset.
const maxComposed = 100

// composer makes one YAML tree of a policy, the files that it extends, and its servers' presets. Each node keeps its
// own file and line. The tree is itself a plain policy, so the loader knows nothing of composing, and Print can write
// it.
type composer struct {
	sealed bool
	dir    string // of the top file, in full

	sources    []*source // the top file first
	notes      yamldoc.Problems
	passedVars []string // those that a server's preset takes
	// presetLists has the servers whose tools a preset lists, and "" if it lists those with no prefix.
	presetLists []string
	// isIncomplete says that a file is missing or broken. The tree is then not read, as it would show false mistakes.
	isIncomplete bool
}

// source is a file or a preset.
type source struct {
	*yamldoc.Doc
	name     string // as messages give it
	identity string // the same for every path to one file
}

// isPreset reports whether a source's name is that of a preset.
func isPreset(name string) bool { return strings.HasPrefix(name, presets.Scheme) }

// compose reads a policy's files, and returns their tree. Mistakes that leave one are in the composer's err.
func compose(path string, options Options) (*composer, *yamldoc.Node, error) {
	doc, err := options.read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%w; write one with `tollbar init`, or name yours with --policy", err)
	} else if err != nil {
		return nil, nil, err
	}
	if doc.Root == nil {
		return nil, nil, doc.Err()
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, nil, err
	}
	top := &source{doc, path, path}
	if options.Text == nil {
		top.identity = identify(path)
	}
	c := &composer{sealed: options.Sealed, dir: dir, sources: []*source{top}}
	root := c.flatten(top)
	if slices.ContainsFunc(c.sources[1:], func(s *source) bool { return isPreset(s.name) }) {
		c.presetLists = append(c.presetLists, "")
	}
	root = c.addServerPresets(root)
	if c.isIncomplete {
		return nil, nil, c.err()
	}
	return c, root, nil
}

// err returns the mistakes found so far in all of the files, or nil.
func (c *composer) err() error {
	var all yamldoc.Problems
	for _, s := range c.sources {
		problems, _ := errors.AsType[yamldoc.Problems](s.Err())
		all = append(all, problems...)
	}
	if all == nil {
		return nil
	}
	return all.Sorted()
}

func (c *composer) note(n *yamldoc.Node, format string, args ...any) {
	c.notes = append(c.notes, n.Problem(0, format, args...))
}

// flatten merges a source over all that it extends.
func (c *composer) flatten(s *source) (root *yamldoc.Node) {
	for _, layer := range c.linearize(s, nil, nil) {
		root = c.merge(nil, root, c.contribution(layer))
	}
	return root
}

// linearize appends to order what s extends, and then s. A source that is reached twice counts once, where it is first
// reached, so a second path to it neither repeats its rules nor undoes what replaced them.
func (c *composer) linearize(s *source, chain, order []*source) []*source {
	chain = append(slices.Clip(chain), s)
	for _, item := range s.Root.Get("extends").OneOrMany() {
		if item.IsMap() {
			c.refuse(item, "write a file's path, or preset:NAME with no space after the colon")
			continue
		}
		parent := c.open(item, item.Text())
		switch {
		case parent == nil, slices.Contains(order, parent):
		case slices.Contains(chain, parent):
			var names []string
			for _, link := range append(chain, parent) {
				names = append(names, link.name)
			}
			c.refuse(item, "`extends` makes a cycle: %s; remove one of these steps", strings.Join(names, " -> "))
		default:
			order = c.linearize(parent, chain, order)
		}
	}
	return append(order, s)
}

// refuse reports a source that cannot be used.
func (c *composer) refuse(n *yamldoc.Node, format string, args ...any) {
	n.Fail(format, args...)
	c.isIncomplete = true
}

// open returns the preset or file that a node names, and reads each only once. It returns nil after a mistake.
func (c *composer) open(n *yamldoc.Node, name string) *source {
	if name == "" { // its mistake has been reported
		c.isIncomplete = true
		return nil
	}
	s, err := c.locate(n, name)
	if err != nil {
		c.refuse(n, "%v", err)
		return nil
	}
	known := slices.IndexFunc(c.sources, func(other *source) bool { return other.identity == s.identity })
	if known >= 0 {
		s = c.sources[known]
	} else if err := c.read(s); err != nil {
		c.refuse(n, "%v%s", err, adviseOnMissing(name, err))
		return nil
	}
	switch {
	case s.Root == nil:
		c.isIncomplete = true
	case !s.Root.IsMap():
		c.refuse(n, "%s holds no policy; it needs keys such as `version` and `rules`", s.name)
	default:
		return s
	}
	return nil
}

// locate names a source. A path starts from the file that has it.
func (c *composer) locate(n *yamldoc.Node, name string) (*source, error) {
	switch {
	case isPreset(name):
		name = presets.Scheme + strings.TrimSpace(strings.TrimPrefix(name, presets.Scheme))
		return &source{name: name, identity: name}, nil
	case c.sealed:
		return nil, errors.New("no file is read here; name a preset, or write what the file holds into the policy")
	case strings.Contains(name, "://"):
		return nil, errors.New("a policy is never fetched; save it as a file, and name that")
	case strings.Contains(name, "${"):
		return nil, errors.New("a variable is not expanded here; write the file's path itself")
	case !filepath.IsAbs(name):
		name = filepath.Join(filepath.Dir(n.File()), name)
	}
	if isPreset(name) { // a file that is named like one
		name = "./" + name
	}
	return &source{name: name, identity: identify(name)}, nil
}

func identify(path string) string {
	path, _ = filepath.Abs(path) // compose has found the working folder
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func (c *composer) read(s *source) (err error) {
	if len(c.sources) == maxComposed {
		return fmt.Errorf("the policy is made of more than the limit of %d files; merge some of them", maxComposed)
	}
	if isPreset(s.name) {
		var text []byte
		text, err = presets.Text(strings.TrimPrefix(s.name, presets.Scheme))
		s.Doc = yamldoc.Parse(s.name, text)
	} else {
		s.Doc, err = yamldoc.Read(s.name)
	}
	if err == nil {
		c.sources = append(c.sources, s)
	}
	return err
}

// adviseOnMissing returns the next step if a file does not exist.
func adviseOnMissing(name string, err error) string {
	if !errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	if slices.Contains(presets.Names(), name) {
		return "; for the preset, write " + presets.Scheme + name
	}
	return "; a path starts from the file that names it"
}

// contribution returns what a source adds to the policy. Only the top file names the state or starts a dry run.
func (c *composer) contribution(s *source) *yamldoc.Node {
	if s == c.sources[0] {
		return s.Root.Without("extends")
	}
	checkVersion(s.Root.Get("version"))
	if readMode(s.Root.Get("mode")) == DryRun {
		c.note(s.Root.Get("mode"), "`mode` is not inherited; for a dry run, set it in %s", c.sources[0].name)
	}
	root := s.Root.Without("extends", "version", "name", "mode")
	dir, _ := filepath.Abs(filepath.Dir(s.name)) // compose has found the working folder
	if isPreset(s.name) || dir == c.dir {
		return root
	}
	return c.anchorPaths(root, dir)
}

// Print returns a policy that Load accepts as one file, with a comment that says where each part is written. It
// expands no ${VAR}, and puts one in place of each secret that the files spell out. A note names each of those.
func Print(path string, options Options) (text []byte, notes []string, err error) {
	c, root, err := compose(path, options)
	if err != nil {
		return nil, nil, err
	}
	if err := c.err(); err != nil {
		return nil, nil, err
	}
	notes = hideSecrets(root)
	pairs := slices.Clone(root.Pairs())
	slices.SortStableFunc(pairs, func(a, b yamldoc.Field) int {
		return slices.Index(policyKeys, a.Name) - slices.Index(policyKeys, b.Name)
	})
	text, err = root.NewMap(pairs...).Print()
	return text, notes, err
}
