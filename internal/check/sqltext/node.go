package sqltext

import "strings"

// node is an object of the parser's tree, which leaves out whatever is zero. Where a
// field may hold several types, its object is wrapped: {"RangeVar": {...}}.
type node map[string]any

func (n node) child(key string) node {
	child, _ := n[key].(map[string]any)
	return child
}

func (n node) children(key string) []node {
	items, _ := n[key].([]any)
	children := make([]node, len(items))
	for i, item := range items {
		children[i], _ = item.(map[string]any)
	}
	return children
}

func (n node) text(key string) string {
	text, _ := n[key].(string)
	return text
}

// texts returns a list of names, with "" for an item that is no name, such as *.
func (n node) texts(key string) (texts []string) {
	for _, item := range n.children(key) {
		texts = append(texts, item.child("String").text("sval"))
	}
	return texts
}

func (n node) unwrap() (nodeType string, body node) {
	for key := range n {
		return key, n.child(key)
	}
	return "", nil
}

// dotted joins the parts of a name. It quotes a part that could pass for two.
func dotted(parts ...string) string {
	var written []string
	for _, part := range parts {
		if strings.ContainsAny(part, `."`) {
			part = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
		}
		if part != "" {
			written = append(written, part)
		}
	}
	return strings.Join(written, ".")
}

func tableName(table node) string {
	return dotted(table.text("catalogname"), table.text("schemaname"), table.text("relname"))
}
