package policy

import (
	"strings"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// MaskExcerpt returns some lines of a policy's file, with the secrets that the file spells out masked.
func MaskExcerpt(file []byte, lines string) string {
	yamldoc.Parse("", file).Root.EachScalar(func(path []string, _ *yamldoc.Node, text, before string) {
		if spellsSecret(path, text, before) {
			lines = strings.ReplaceAll(lines, text, "[secret]")
		}
	})
	return mask.Default().Text(lines)
}
