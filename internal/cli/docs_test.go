package cli

import (
	"cmp"
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tollbar/tollbar/internal/testing/manual"
)

var update = flag.Bool("update", false, "rewrite testdata/hooks and the generated part of docs/commands.md")

// TestCommandsPageIsCurrent generates docs/commands.md from the help of each command and flag.
func TestCommandsPageIsCurrent(t *testing.T) {
	t.Parallel()
	root := new(app).root()
	shared := sharedFlags(root)

	var page manual.Page
	page.Block("## Shared flags")
	page.Paragraph("Every command takes these flags.")
	writeFlags(&page, flagsOf(root))
	page.Paragraph(`Several commands take the flags below. A command's section names them after "Also", ` +
		"along with any flag that a related command has just described.")
	writeFlags(&page, shared)
	for _, top := range root.Commands() {
		described := slices.Clone(shared)
		for _, cmd := range withDescendants(top) {
			writeCommand(&page, cmd, described)
			described = append(described, flagsOf(cmd)...)
		}
	}
	page.Check(t, "commands.md", *update)
}

// withDescendants returns a command, and then all those under it.
func withDescendants(parent *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{parent}
	for _, cmd := range parent.Commands() {
		all = append(all, withDescendants(cmd)...)
	}
	return all
}

// flagRow is a flag as the page shows it.
type flagRow struct{ name, syntax, meaning string }

func flagsOf(cmd *cobra.Command) (rows []flagRow) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		value, meaning := pflag.UnquoteUsage(f)
		syntax := "`" + strings.TrimSpace("--"+f.Name+" "+value) + "`"
		if f.Shorthand != "" {
			syntax += ", `-" + f.Shorthand + "`"
		}
		meaning = markCode(strings.ToUpper(meaning[:1])+meaning[1:]) + "."
		if value := strings.Trim(f.DefValue, "[]"); !slices.Contains([]string{"", "0", "0s", "false"}, value) {
			meaning += " The default is `" + value + "`."
		}
		if f.Annotations[typedOnly] != nil {
			meaning += " No variable."
		}
		rows = append(rows, flagRow{"`--" + f.Name + "`", syntax, meaning})
	})
	return rows
}

// sharedFlags returns the flags that mean the same under at least three top-level commands. If two of those have one
// name, only the more common is shared, so that a name is enough to refer to it.
func sharedFlags(root *cobra.Command) (shared []flagRow) {
	users := map[flagRow][]*cobra.Command{}
	for _, top := range root.Commands() {
		for _, cmd := range withDescendants(top) {
			for _, row := range flagsOf(cmd) {
				if !slices.Contains(users[row], top) {
					users[row] = append(users[row], top)
				}
			}
		}
	}
	for row := range users {
		if len(users[row]) >= 3 {
			shared = append(shared, row)
		}
	}
	slices.SortFunc(shared, func(a, b flagRow) int {
		return cmp.Or(cmp.Compare(a.name, b.name), len(users[b])-len(users[a]), cmp.Compare(a.meaning, b.meaning))
	})
	return slices.CompactFunc(shared, func(a, b flagRow) bool { return a.name == b.name })
}

func writeFlags(page *manual.Page, flags []flagRow) {
	var rows [][]string
	for _, row := range flags {
		rows = append(rows, []string{row.syntax, row.meaning})
	}
	page.Table([]string{"Flag", "Meaning"}, rows)
}

// writeCommand writes a command's section. It only names the flags that are already described.
func writeCommand(page *manual.Page, cmd *cobra.Command, described []flagRow) {
	path := strings.Fields(cmd.CommandPath())
	page.Block("%s %s", strings.Repeat("#", len(path)), strings.Join(path[1:], " "))
	if cmd.Use != cmd.Name() {
		page.Block("`%s %s`", cmd.Parent().CommandPath(), cmd.Use)
	}
	for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
		text, list, hasList := strings.Cut(paragraph, "\n  - ")
		page.Paragraph(markCode(text))
		if hasList {
			page.Block("- %s", outdent(list))
		}
	}
	if cmd.Example != "" {
		page.Block("```sh\n%s\n```", outdent(cmd.Example))
	}

	var own []flagRow
	var others []string
	for _, row := range flagsOf(cmd) {
		if slices.Contains(described, row) {
			others = append(others, row.name)
		} else {
			own = append(own, row)
		}
	}
	writeFlags(page, own)
	if len(others) > 0 {
		page.Paragraph("Also: " + strings.Join(others, ", ") + ".")
	}
}

// outdent removes the two spaces that indent examples and lists in a terminal.
func outdent(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, "  "), "\n  ", "\n")
}

// codeInHelp matches quoted text, a flag, a variable, or a glob.
var codeInHelp = regexp.MustCompile(`"([^"]+)"|(--[a-z-]+|\$?TOLLBAR_\w+|\*[\w.]+\w)`)

// markCode turns a help text's plain words for code into Markdown's.
func markCode(text string) string {
	return codeInHelp.ReplaceAllString(strings.ReplaceAll(text, "\n", " "), "`$1$2`")
}
