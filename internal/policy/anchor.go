package policy

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// These tables hold settings by their paths of keys, as `expanding` does.
var (
	fileSettings = []string{
		"definitions", "facts * file", "tools * schema", "tools * sandbox files", "tools * sandbox root",
		"servers * client", "rules cwd", "tools * rules cwd",
	}
	// placeSettings may hold a URL or a variable in place of a file's name.
	placeSettings = []string{
		"facts * database", "ledger copy_to", "ledger archive", "servers * cwd", "servers * env_file",
	}

	checkExpressions   = []string{"when", "require", "facts", "sum", "per", "max"}
	expressionSettings = []string{
		"error", "let *", "facts * each", "facts * key", "facts * value",
		"tools * let *", "tools * bind *", "tools * trust", "tools * permit columns *", "tools * marks * per",
		"tools * show *", "rules show *", "limits show *", "tools * rules show *", "tools * limits show *",
	}
)

// isInCheck reports whether a path is that of one of these keys in a rule or a limit.
func isInCheck(path []string, keys ...string) bool {
	last := len(path) - 1
	return last > 0 && slices.Contains(keys, path[last]) && isAt(path[:last], mergedByName)
}

// isExpression reports whether the text at a path of a policy is an expression. A file's `key` is a column's name.
func isExpression(root *yamldoc.Node, path []string) bool {
	if isAt(path, []string{"facts * key"}) {
		return root.Get("facts").Get(path[1]).Get("from") != nil
	}
	return isAt(path, expressionSettings) || isInCheck(path, checkExpressions...)
}

// anchorPaths rewrites an inherited file so that its relative paths, and its commands, still start from its own folder.
func (c *composer) anchorPaths(root *yamldoc.Node, dir string) *yamldoc.Node {
	dir = strings.ReplaceAll(dir, "${", "$${")
	return root.Rewrite(func(path []string, n *yamldoc.Node) *yamldoc.Node {
		text, _ := n.Value().(string)
		switch {
		case isAt(path, []string{"servers *"}) && n.Get("command") != nil && n.Get("cwd") == nil &&
			n.Get("client") == nil,
			isAt(path, mergedByName) && n.Get("hook").IsList() && n.Get("cwd") == nil:
			return n.With("cwd", n.NewText(dir))
		case text == "":
			return n
		case isAt(path, fileSettings):
			return n.NewText(anchor(dir, text))
		case isAt(path, placeSettings):
			return n.NewText(anchorPlace(dir, text))
		case isExpression(root, path):
			return c.anchorFolders(n, dir)
		}
		return n
	})
}

// anchor returns a path as it is from dir, unless it is absolute.
func anchor(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// anchorPlace anchors a place that is a file. What starts with a variable is not known yet, and stays.
func anchorPlace(dir, place string) string {
	scheme, path, _ := strings.Cut(place, ":")
	if path != "" && (scheme == "sqlite" || scheme == "file") {
		return scheme + ":" + anchorPlace(dir, strings.TrimPrefix(path, "//"))
	}
	if strings.Contains(place, "://") || strings.HasPrefix(place, "${") {
		return place
	}
	return anchor(dir, place)
}

// anchorFolders anchors the folders that an expression writes out for within(). One that is computed may come from any
// file's `vars`, so it starts from the top file's folder.
func (c *composer) anchorFolders(n *yamldoc.Node, dir string) *yamldoc.Node {
	var insertions []yamldoc.Insertion
	for _, m := range expr.Mentions(n.Text()) {
		switch {
		case m.Kind != expr.OfFolder:
		case m.IsComputed:
			c.notes = append(c.notes,
				n.Problem(m.Offset, "if this folder is relative, it starts from that of %s", c.sources[0].name))
		case m.Name != "" && !filepath.IsAbs(m.Name) && !strings.HasPrefix(m.Name, "~"):
			insertions = append(insertions, yamldoc.Insertion{Offset: m.Offset, Text: strconv.Quote(dir+"/") + " + "})
		}
	}
	return n.Insert(insertions...)
}
