package shell

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// These stand for digits that date or seq prints. Unlike numberText, they are never empty, so they may be part of a
// file's name.
const (
	timeText  = "$TIME"  // it may start with 0, so it is no number to arithmetic
	epochText = "$EPOCH" // the seconds since 1970
	turnText  = "$TURN"  // the variable of a loop over seq
)

var (
	someEpoch = word{text: epochText, numeric: true}
	someTurn  = word{text: turnText, numeric: true}

	timeMarks   = lazy.Regexp(`(\$TIME|\$EPOCH|\$TURN)+`)
	dateFormat  = lazy.Regexp(`^\+([\w .,:/-]|%[YyCmdjHIMSsNFT]|%[369]N)+$`)
	dateNumbers = lazy.Regexp(`(%[369]?[^FT])+`)
	dateFields  = strings.NewReplacer("%F", "%Y-%m-%d", "%T", "%H:%M:%S")
)

// dateOutput returns what date prints, if that is only digits and the text of its format.
func dateOutput(args []string) (output word, ok bool) {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return among(arg, "-u --utc") })
	switch {
	case slices.Equal(args, []string{"+%s"}):
		return someEpoch, true
	case slices.Equal(args, []string{"-I"}):
		args = []string{"+%F"}
	case len(args) != 1 || !dateFormat().MatchString(args[0]) || !strings.Contains(args[0], "%"):
		return word{}, false
	}
	return word{
		text: dateNumbers().ReplaceAllLiteralString(dateFields.Replace(args[0][1:]), timeText), numeric: true,
	}, true
}

func hasTime(text string) bool {
	return strings.Contains(text, "$") && timeMarks().MatchString(text)
}

// isDated reports whether all that is unknown of a word is a time or a turn, and that cannot complete an option's name.
func (w word) isDated() bool {
	if !w.numeric || w.mayBeSeveral() || strings.Contains(w.text, numberText) || strings.Contains(w.text, hashText) {
		return false
	}
	name, _, _ := strings.Cut(w.text, "=")
	return !strings.HasPrefix(name, "-") || !hasTime(name)
}

// datedNames returns a name, and each that it may come to which leads through something that is there now.
func (r *reader) datedNames(w word, dir string) []string {
	name := w.text
	mark := timeMarks().FindStringIndex(name)
	if mark == nil || !w.numeric {
		return []string{name}
	}
	folder, _ := filepath.Split(name[:mark[0]])
	part, rest, hasRest := strings.Cut(name[len(folder):], "/")
	pieces := timeMarks().Split(part, -1)
	for i, piece := range pieces {
		pieces[i] = regexp.QuoteMeta(piece)
	}
	pattern, err := regexp.Compile("(?i)^" + strings.Join(pieces, `\d+`) + "$")
	r.dynamicIf(err != nil || r.entries > maxEntries)
	names := []string{name}
	if r.dynamic || cannotEnter(inFolder(dir, folder+".")) {
		return names
	}
	entries, err := os.ReadDir(inFolder(dir, folder+"."))
	r.entries += len(entries) + 1
	r.dynamicIf(err != nil)
	for _, entry := range entries {
		switch {
		case !pattern.MatchString(entry.Name()):
		case hasRest:
			names = append(names, r.datedNames(word{text: folder + entry.Name() + "/" + rest, numeric: true}, dir)...)
		default:
			names = append(names, folder+entry.Name())
		}
	}
	return names
}
