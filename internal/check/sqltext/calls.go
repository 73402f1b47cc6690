package sqltext

import "slices"

// calls collects the functions that a statement may call. PostgreSQL also reads (x).f as
// f(x), and t.f too where t is a function in FROM; only its catalog tells those from columns.
type calls struct {
	direct    []string
	qualified map[[2]string]bool    // each t.f
	sources   map[string][][]string // the columns that each function in FROM is given, by its alias or ""
}

func (c *calls) note(nodeType string, n node) {
	switch nodeType {
	case "FuncCall", "funccall":
		name := n.texts("funcname")
		if len(name) == 2 && name[0] == "pg_catalog" { // as the parser spells EXTRACT, TRIM and the like
			name = name[1:]
		}
		c.direct = append(c.direct, dotted(name...))
	case "A_Indirection":
		for _, field := range n.texts("indirection") {
			if field != "" {
				c.direct = append(c.direct, dotted(field))
			}
		}
	case "ColumnRef":
		if name := n.texts("fields"); len(name) == 2 && name[1] != "" {
			if c.qualified == nil {
				c.qualified = map[[2]string]bool{}
			}
			c.qualified[[2]string(name)] = true
		}
	case "RangeFunction":
		if c.sources == nil {
			c.sources = map[string][][]string{}
		}
		alias := n.child("alias")
		if n["coldeflist"] == nil { // with one, it is a row
			c.sources[alias.text("aliasname")] = append(c.sources[alias.text("aliasname")], alias.texts("colnames"))
		}
	}
}

func (c *calls) names() []string {
	names := slices.Clone(c.direct)
	for name := range c.qualified {
		lacks := func(columns []string) bool { return !slices.Contains(columns, name[1]) }
		if c.sources[""] != nil || slices.ContainsFunc(c.sources[name[0]], lacks) {
			names = append(names, dotted(name[1]))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
