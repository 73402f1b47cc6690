package cli

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tollbar/tollbar/internal/testing/manual"
)

var update = flag.Bool("update", false, "rewrite testdata/hooks and the generated part of docs/commands.md")

// guides names the page that covers a command's long help. The reference then has only the command's summary and its
// exit codes.
var guides = map[string]string{
	"init":                 "docs/origins.md and docs/clients.md",
	"learn":                "docs/learn.md",
	"login":                "docs/upstream-auth.md",
	"mcp":                  "docs/mcp.md",
	"permit sql":           "docs/permits.md",
	"replay":               "docs/testing.md",
	"run":                  "docs/run.md",
	"serve":                "docs/service.md and docs/deployment.md",
	"state accept-restore": "docs/operations.md",
}

// TestCommandsPageIsCurrent generates docs/commands.md from the help of each command and flag.
func TestCommandsPageIsCurrent(t *testing.T) {
	t.Parallel()
	root := new(app).root()
	w := commandWriter{described: map[flagRow]string{}}
	w.writeShared(root)
	for _, top := range root.Commands() {
		w.writeCommands(top)
		w.writeFlags(top)
	}
	w.page.Check(t, "commands.md", *update)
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

// jsonFlag is so common that the page lists the commands which lack it.
const jsonFlag = "`--json`"

// commandWriter writes the page, in which each flag and each paragraph of help stands once.
type commandWriter struct {
	page       manual.Page
	described  map[flagRow]string // the section that describes each flag, or "" for a shared flag
	paragraphs []string
}

func (w *commandWriter) writeShared(root *cobra.Command) {
	var withoutJSON []string
	for _, cmd := range withDescendants(root)[1:] {
		if !isGroup(cmd) && cmd.Flags().Lookup("json") == nil {
			withoutJSON = append(withoutJSON, "`"+wordsOf(cmd)+"`")
		}
	}
	var everywhere, several [][]string
	for _, row := range flagsOf(root) {
		everywhere = append(everywhere, []string{row.syntax, row.meaning})
	}
	for _, row := range sharedFlags(root) {
		w.described[row] = ""
		if row.name == jsonFlag {
			exceptions := " Not for " + manual.JoinWords(withoutJSON, "or") + "."
			everywhere = append(everywhere, []string{row.syntax, row.meaning + exceptions})
		} else {
			several = append(several, []string{row.syntax, row.meaning})
		}
	}
	w.page.Block("## Shared flags")
	w.page.Paragraph("Every command takes these flags.")
	w.page.Table([]string{"Flag", "Meaning"}, everywhere)
	w.page.Paragraph(`Several commands take the flags below. A command's section names them after "Also".`)
	w.page.Table([]string{"Flag", "Meaning"}, several)
}

// isGroup reports whether a command only holds others.
func isGroup(cmd *cobra.Command) bool { return cmd.HasSubCommands() && !cmd.HasLocalFlags() }

// wordsOf returns a command's words after `tollbar`.
func wordsOf(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "tollbar ") }

// writeCommands starts the section of a top-level command, with a table of the commands under it.
func (w *commandWriter) writeCommands(top *cobra.Command) {
	w.page.Block("## %s", top.Name())
	if top.Use != top.Name() {
		w.page.Block("`tollbar %s`", top.Use)
	}
	w.page.Paragraph(w.describe(top))
	var rows [][]string
	for _, cmd := range withDescendants(top)[1:] {
		rows = append(rows, []string{"`" + wordsOf(cmd.Parent()) + " " + cmd.Use + "`", w.describe(cmd)})
	}
	w.page.Table([]string{"Command", "What it does"}, rows)
}

// exitSentence matches a sentence about exit codes.
var exitSentence = regexp.MustCompile(`[A-Z][^.]*\bexit[^.]*\.`)

// describe says what a command does, in one paragraph.
func (w *commandWriter) describe(cmd *cobra.Command) string {
	if guide, hasGuide := guides[wordsOf(cmd)]; hasGuide {
		sentences := append([]string{cmd.Short + "."}, exitSentence.FindAllString(cmd.Long, -1)...)
		return markCode(strings.Join(sentences, " ")) + " See " + guide + "."
	}
	start := len(w.paragraphs)
	for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
		if !slices.Contains(w.paragraphs, paragraph) {
			w.paragraphs = append(w.paragraphs, paragraph)
		}
	}
	return markCode(strings.Join(w.paragraphs[start:], " "))
}

// writeFlags describes the flags of a top-level command and of those under it. It only names a flag that an earlier
// section describes.
func (w *commandWriter) writeFlags(top *cobra.Command) {
	var flags []flagRow
	takers := map[flagRow][]string{}
	commands := slices.DeleteFunc(withDescendants(top), isGroup)
	for _, cmd := range commands {
		for _, row := range flagsOf(cmd) {
			if takers[row] == nil && row.name != jsonFlag {
				flags = append(flags, row)
			}
			takers[row] = append(takers[row], "`"+cmd.Name()+"`")
		}
	}
	var rows [][]string
	named := map[string][]string{} // by the section that describes them
	for _, row := range flags {
		only := ""
		if len(takers[row]) < len(commands) {
			only = " (" + strings.Join(takers[row], ", ") + ")"
		}
		if section, isDescribed := w.described[row]; isDescribed {
			named[section] = append(named[section], row.name+only)
			continue
		}
		w.described[row] = top.Name()
		rows = append(rows, []string{row.syntax + only, row.meaning})
	}
	w.page.Table([]string{"Flag", "Meaning"}, rows)
	var sentences []string
	for _, section := range slices.Sorted(maps.Keys(named)) {
		opening := "Also"
		if section != "" {
			opening = fmt.Sprintf("Also, as for [%s](#%[1]s)", section)
		}
		sentences = append(sentences, opening+": "+strings.Join(named[section], ", ")+".")
	}
	w.page.Paragraph(strings.Join(sentences, " "))
}

// codeInHelp matches quoted text, a flag, a variable, or a glob.
var codeInHelp = regexp.MustCompile(`"([^"]+)"|(--[a-z-]+|\$?TOLLBAR_\w+|\*[\w.]+\w)`)

// markCode turns a help text's plain words for code into Markdown's.
func markCode(text string) string {
	return codeInHelp.ReplaceAllString(strings.ReplaceAll(text, "\n", " "), "`$1$2`")
}
