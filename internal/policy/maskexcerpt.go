package policy

import (
	"strings"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// MaskExcerpt returns some lines of a policy's file, with the secrets that the file spells out masked.
func MaskExcerpt(file []byte, lines string) string {
	yamldoc.Parse("", file).Root.EachText(func(path []string, n *yamldoc.Node, isKey bool) {
		text, _ := n.Value().(string)
		if !isKey && isAt(path, expanding) && spellsSecret(path, text) {
			lines = strings.ReplaceAll(lines, text, "[secret]")
		}
	})
	return mask.Default().Text(lines)
}
