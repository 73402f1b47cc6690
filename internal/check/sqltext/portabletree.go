package sqltext

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// This file refuses text whose tokens every database finds alike, but in which one of them finds another statement.

// statementWords are those that PostgreSQL takes for an alias where SQL Server, which needs no semicolon, starts
// a statement, or where MySQL starts a join or a clause.
var statementWords = strings.Fields(`
	alter backup begin break checkpoint close commit continue create dbcc deallocate declare delete deny disable drop
	dump enable exec execute fetch go goto grant if insert kill load merge open print raiserror readtext receive
	reconfigure restore return revert revoke rollback save select send set setuser shutdown throw truncate update
	updatetext use waitfor while writetext
	straight_join procedure`)

// beforeNoAlias holds tokens that no alias without AS can follow, since they end no value and no table's name.
var beforeNoAlias = strings.Fields("as . , ( = < > select by where having and or")

// updateModifiers stand between UPDATE and its table in MySQL.
var updateModifiers = []string{"ignore", "low_priority"}

// rowFunctions are those that no database takes for a table when they stand in FROM.
var rowFunctions = strings.Fields(`
	generate_series unnest string_split openjson json_each json_tree jsonb_each jsonb_tree json_each_text
	jsonb_each_text json_array_elements jsonb_array_elements json_array_elements_text jsonb_array_elements_text
	json_object_keys jsonb_object_keys`)

// treeCheck holds what checkTree has found in one statement.
type treeCheck struct {
	text string
	// bareWords holds the words, in lower case, that stand somewhere where they could be an alias with no AS.
	bareWords map[string]bool

	quotedColumn   string // in a WHERE, with no table before it
	hasQuotedTable bool
	ctes           map[string][]string // the spellings of each name that WITH defines
	tables         []node
	err            error
}

// checkTree returns an error if another database would find other tables, columns, conditions or statements.
func checkTree(text string, code []token, tree node) error {
	bareWords, previous := map[string]bool{}, ""
	for _, t := range code {
		word := strings.ToLower(t.text)
		bareWords[word] = bareWords[word] || !slices.Contains(beforeNoAlias, previous)
		if previous == "." {
			word = "" // after a dot, a keyword such as BY is a name
		}
		previous = word
	}
	for _, statement := range tree.children("stmts") {
		c := treeCheck{text: text, bareWords: bareWords, ctes: map[string][]string{}}
		c.walk("", map[string]any(statement), false)
		c.checkCTEs()
		// With a quoted table too, MySQL either rejects the statement or has been set to read quotes as the others do.
		if c.quotedColumn != "" && !c.hasQuotedTable {
			c.refuse(`"`+c.quotedColumn+`"`,
				"MySQL takes it for text, so drop its quotes, or put the table's name before it")
		}
		if c.err != nil {
			return c.err
		}
	}
	return nil
}

func (c *treeCheck) refuse(what, advice string) { c.err = cmp.Or(c.err, dialectError(what, advice)) }

// source returns the text from where a node starts.
func (c *treeCheck) source(n node) string {
	location, _ := n["location"].(json.Number)
	start, _ := location.Int64() // the tree leaves out a zero
	return c.text[max(start, 0):]
}

func (c *treeCheck) walk(key string, value any, inWhere bool) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			c.walk(key, item, inWhere)
		}
	case map[string]any:
		c.visit(key, v, inWhere)
		for _, inner := range slices.Sorted(maps.Keys(v)) {
			c.walk(inner, v[inner], inner == "whereClause" || inWhere && inner != "SelectStmt")
		}
	}
}

func (c *treeCheck) visit(key string, n node, inWhere bool) {
	if n["relname"] != nil {
		c.visitTable(n)
	}
	c.checkAlias(n.text("aliasname"))
	c.checkLabels(n.children("returningList"))
	switch key {
	case "ResTarget":
		if n["indirection"] != nil {
			c.refuse(n.text("name")+".", "write the column's name alone")
		}
	case "SelectStmt", "larg", "rarg":
		c.checkLabels(n.children("targetList"))
	case "CommonTableExpr":
		name := n.text("ctename")
		c.ctes[name] = append(c.ctes[name], spelling(c.source(n), name))
	case "RangeFunction":
		c.checkRowFunctions(n)
	case "ColumnRef":
		name := n.texts("fields")
		if inWhere && len(name) == 1 && strings.HasPrefix(c.source(n), `"`) {
			c.quotedColumn = name[0]
		}
	}
}

func (c *treeCheck) visitTable(table node) {
	name := table.text("relname")
	c.tables = append(c.tables, table)
	c.hasQuotedTable = c.hasQuotedTable || strings.HasPrefix(c.source(table), `"`)
	if slices.Contains(updateModifiers, name) && c.bareWords[name] {
		c.refuse(name, "MySQL takes the next word for the table, so leave this one out")
	}
}

func (c *treeCheck) checkLabels(outputs []node) {
	for _, output := range outputs {
		c.checkAlias(output.child("ResTarget").text("name"))
	}
}

func (c *treeCheck) checkAlias(name string) {
	if c.bareWords[name] && slices.Contains(statementWords, name) {
		c.refuse(name, "end each statement with a semicolon, and put such a word in double quotes if it is a name")
	}
}

// checkRowFunctions finds a table that is written like a function: staff (nolock) to SQL Server, staff('x') to SQLite.
func (c *treeCheck) checkRowFunctions(n node) {
	for _, function := range n.children("functions") {
		for _, item := range function.child("List").children("items") {
			name := dotted(item.child("FuncCall").texts("funcname")...)
			if name != "" && !slices.Contains(rowFunctions, name) {
				c.refuse(name+"(", "it may be a table, so name a table with no brackets after it")
			}
		}
	}
}

// checkCTEs finds a table that only PostgreSQL's folding of case makes a name that WITH defines.
func (c *treeCheck) checkCTEs() {
	for _, table := range c.tables {
		name := table.text("relname")
		written := spelling(c.source(table), name)
		if table["schemaname"] == nil &&
			slices.ContainsFunc(c.ctes[name], func(s string) bool { return s != written }) {
			c.refuse(written, "spell a name that WITH defines in the same case everywhere")
		}
	}
}

// spelling returns a name as it is written at the start of source, without quotes.
func spelling(source, name string) string {
	source = strings.TrimPrefix(source, `"`)
	return source[:min(len(name), len(source))]
}

// checkNames refuses a name that PostgreSQL keeps apart from its lower-case form, since the others do not.
func (s *statement) checkNames() error {
	names := slices.Concat(s.tables, s.calls.names(), slices.Sorted(maps.Keys(s.set)),
		slices.Sorted(maps.Keys(s.where)))
	for _, name := range names {
		if name != strings.ToLower(name) {
			return dialectError(name,
				"only PostgreSQL tells it from the same name in lower case, so write it so, or without quotes")
		}
	}
	return nil
}
