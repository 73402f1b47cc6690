package cli

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

// printable spells out whatever could move the cursor, reorder a line or hide
// in it. The escapes are JSON's, so JSON stays valid.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// printf writes one line. All output for people goes through here, warnf or
// printTable, since most of it quotes a model or a server.
func (a *app) printf(format string, args ...any) {
	fmt.Fprintln(a.stdout, printable(fmt.Sprintf(format, args...)))
}

func (a *app) warnf(format string, args ...any) {
	fmt.Fprintln(a.stderr, printable(strings.ReplaceAll(fmt.Sprintf(format, args...), "\t", "  ")))
}

func (a *app) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	return table.Flush()
}

func (a *app) printJSON(item any) error {
	line, err := strictjson.Marshal(item)
	if err == nil {
		_, err = fmt.Fprintln(a.stdout, printable(string(line)))
	}
	return err
}

func printEach[T any](a *app, items []T) error {
	for _, item := range items {
		if err := a.printJSON(item); err != nil {
			return err
		}
	}
	return nil
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// count writes "1 test" or "2 tests".
func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
