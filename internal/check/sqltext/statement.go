package sqltext

import (
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// statement is one item of the result.
type statement struct {
	kind     string
	tables   []string
	calls    calls
	set      map[string]any // nil if the text does not say which columns are written
	where    map[string]any
	filtered bool
}

func (s *statement) value() map[string]any {
	value := map[string]any{
		"kind": s.kind, "tables": strictjson.List(s.tables), "functions": strictjson.List(s.calls.names()),
		"where": s.where, "filtered": s.filtered,
	}
	if s.set != nil {
		value["set"] = s.set
	}
	return value
}

// reader collects statements.
type reader struct{ found []*statement }

func (r *reader) add(kind string, target node) *statement {
	s := &statement{kind: kind, set: map[string]any{}, where: map[string]any{}}
	if target != nil {
		s.tables = []string{tableName(target)}
	}
	r.found = append(r.found, s)
	return s
}

func (r *reader) statement(nodeType string, body node, ctes *scope) {
	target := body.child("relation")
	s := r.add(kindOf(nodeType, body), target)
	switch s.kind {
	case "select":
		s.filter(body.child("whereClause"), soleTable(body), true)
	case "update", "delete":
		s.set = assigned(body.children("targetList"))
		s.filter(body.child("whereClause"), target, body["fromClause"] == nil && body["usingClause"] == nil)
	case "insert":
		r.insert(s, body)
	case "merge":
		r.merge(body)
	case "copy":
		if body["is_from"] == true {
			s.set = nil
		}
	case "drop":
		s.tables = dropped(body)
	}
	rest := maps.Clone(body)
	if target["relname"] != nil {
		delete(rest, "relation") // it is listed, and first
	}
	r.walk(s, rest, ctes)
}

// soleTable returns the table that a SELECT reads, if it reads just one and keeps its columns' names.
func soleTable(body node) node {
	from := body.children("fromClause")
	if len(from) != 1 {
		return nil
	}
	table := from[0].child("RangeVar")
	if table.child("alias")["colnames"] != nil ||
		slices.ContainsFunc(body.child("withClause").children("ctes"), func(cte node) bool {
			return cte.child("CommonTableExpr").text("ctename") == table.text("relname")
		}) {
		return nil
	}
	return table
}

func (r *reader) insert(s *statement, body node) {
	if source := body.child("selectStmt").child("SelectStmt"); source != nil {
		var rows [][]node
		for _, row := range source.children("valuesLists") {
			rows = append(rows, row.child("List").children("items"))
		}
		s.set = inserted(body.children("cols"), rows)
	}
	if conflict := body.child("onConflictClause"); conflict.text("action") == "ONCONFLICT_UPDATE" {
		update := r.add("update", body.child("relation"))
		update.set = assigned(conflict.children("targetList"))
		update.filter(conflict.child("whereClause"), body.child("relation"), false)
		update.filtered = true // by the conflict
	}
}

func (r *reader) merge(body node) {
	for _, when := range body.children("mergeWhenClauses") {
		when = when.child("MergeWhenClause")
		kind := strings.ToLower(strings.TrimPrefix(when.text("commandType"), "CMD_"))
		if kind == "nothing" {
			continue
		}
		s := r.add(kind, body.child("relation"))
		if kind == "insert" {
			s.set = inserted(when.children("targetList"), [][]node{when.children("values")})
			continue
		}
		s.set = assigned(when.children("targetList"))
		s.filter(when.child("condition"), body.child("relation"), false)
		s.filtered = s.filtered ||
			when.text("matchKind") == "MERGE_WHEN_MATCHED" && narrows(body.child("joinCondition"))
	}
}

// dropped finds the tables of a DROP, which the tree gives as plain names.
func dropped(body node) (tables []string) {
	if slices.Contains([]string{"OBJECT_TABLE", "OBJECT_VIEW", "OBJECT_MATVIEW", "OBJECT_FOREIGN_TABLE"},
		body.text("removeType")) {
		for _, object := range body.children("objects") {
			tables = append(tables, dotted(object.child("List").texts("items")...))
		}
	}
	return tables
}
