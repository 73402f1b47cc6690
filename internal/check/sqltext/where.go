package sqltext

import (
	"cmp"
	"slices"
)

// filter reads the condition on a table's rows. Unless the table is alone, a bare column may be another's.
func (s *statement) filter(condition, table node, isAlone bool) {
	s.filtered = narrows(condition)
	if table != nil {
		s.terms(condition, cmp.Or(table.child("alias").text("aliasname"), table.text("relname")), isAlone)
	}
}

func (s *statement) terms(condition node, table string, isAlone bool) {
	if and := condition.child("BoolExpr"); and.text("boolop") == "AND_EXPR" {
		for _, term := range and.children("args") {
			s.terms(term, table, isAlone)
		}
	}
	term := condition.child("A_Expr")
	if term.text("kind") != "AEXPR_OP" || !slices.Equal(term.texts("name"), []string{"="}) {
		return
	}
	column, other := term.child("lexpr"), term.child("rexpr")
	if column["ColumnRef"] == nil {
		column, other = other, column
	}
	name := column.child("ColumnRef").texts("fields")
	isOurs := len(name) == 1 && isAlone || len(name) == 2 && name[0] == table
	if value, ok := literal(other); ok && value != nil && isOurs && name[len(name)-1] != "" {
		put(s.where, name[len(name)-1], value)
	}
}

// narrows reports whether each way to meet a condition involves a column.
func narrows(condition node) bool {
	switch logic := condition.child("BoolExpr"); logic.text("boolop") {
	case "AND_EXPR":
		return slices.ContainsFunc(logic.children("args"), narrows)
	case "OR_EXPR":
		return !slices.ContainsFunc(logic.children("args"), func(branch node) bool { return !narrows(branch) })
	}
	return hasColumn(map[string]any(condition))
}

func hasColumn(value any) bool {
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, hasColumn)
	case map[string]any:
		for key, inner := range v {
			if key == "ColumnRef" || hasColumn(inner) {
				return true
			}
		}
	}
	return false
}
