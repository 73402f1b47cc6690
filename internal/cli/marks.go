package cli

import (
	"cmp"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func (a *app) marksCommand() *cobra.Command {
	list := a.operating(&cobra.Command{Use: "list", Short: "Show the marks that are in force", Args: takes(0, 0)},
		a.listMarks)
	var note string
	end := &cobra.Command{
		Use: "clear ID | NAME [KEY...]", Short: "End a mark before its time", Args: takes(1, math.MaxInt),
	}
	a.operating(end, func(op operation) error { return a.clearMark(op, note) })
	end.Flags().StringVar(&note, "note", "", "a `TEXT` for the record")
	return group("marks", "See and clear the marks that calls have set",
		`A mark is set by one call, and restricts later calls in any session. See
docs/writing-policies.md.`,
		list, withAsFlag(end))
}

func (a *app) listMarks(op operation) error {
	marks, err := op.Marks(op.ctx)
	return markTable.list(a, marks, err, "No mark stands in %s.", op.location)
}

func (a *app) clearMark(op operation, note string) error {
	var key []any
	for _, part := range op.args[1:] {
		key = append(key, part)
	}
	cleared, err := op.ClearMark(op.ctx, op.args[0], key, note)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(cleared)
	}
	a.printf("Cleared %s (%s), which would have stood until %s.",
		cleared.Name, markKey(cleared), localTime(cleared.Until))
	return nil
}

var markTable = table[mark.Mark]{
	header: []string{"ID", "MARK", "UNTIL", "RECORD", "PER"},
	row: func(m mark.Mark) []string {
		return []string{m.ID, m.Name, localTime(m.Until), strconv.FormatInt(m.Record, 10), markKey(m)}
	},
}

func markKey(m mark.Mark) string {
	if m.Erased {
		return "(erased)"
	}
	list := string(strictjson.Encode(m.Per))
	return cmp.Or(list[1:len(list)-1], "-")
}
