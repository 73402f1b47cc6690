package sqltext

import (
	"cmp"
	"encoding/json"
	"math/big"
	"reflect"
	"strings"

	"github.com/tollbar/tollbar/internal/text/number"
)

// unknown stands for whatever is not a literal. Comparing a map with text or a number is an error.
var unknown = map[string]any{"unknown": true}

// literal returns the value of a constant. A cast is none, since it may round or cut its value.
func literal(expression node) (value any, ok bool) {
	constant := expression.child("A_Const")
	switch {
	case constant["isnull"] == true:
		return nil, true
	case constant["sval"] != nil:
		return constant.child("sval").text("sval"), true
	case constant["boolval"] != nil:
		return constant.child("boolval")["boolval"] == true, true
	case constant["ival"] != nil:
		whole, _ := constant.child("ival")["ival"].(json.Number)
		return cmp.Or(whole, "0"), true
	case constant["fval"] != nil:
		return numeral(constant.child("fval").text("fval"))
	}
	return unknown, false
}

// numeral reads what does not fit 32 bits, in any of PostgreSQL's spellings: .5, 1_000.0, 0xFFFFFFFFFF.
func numeral(text string) (value any, ok bool) {
	const maxDigits = 1000
	text = strings.ReplaceAll(text, "_", "")
	if len(text) > maxDigits {
		return unknown, false
	}
	if strings.ContainsAny(text, "xXoObB") {
		whole, ok := new(big.Int).SetString(text, 0)
		if !ok {
			return unknown, false
		}
		text = whole.String()
	}
	if _, exponent := number.Size(text); exponent > maxDigits {
		return unknown, false
	}
	return json.Number(number.Canonical(text)), true
}

// put sets a column's value, or makes it unknown if it already has another.
func put(columns map[string]any, name string, value any) {
	if earlier, ok := columns[name]; ok && !reflect.DeepEqual(earlier, value) {
		value = unknown
	}
	columns[name] = value
}

func write(columns map[string]any, target, expression node) {
	value, _ := literal(expression)
	if target["indirection"] != nil { // only a part of the column gets the value
		value = unknown
	}
	put(columns, target.text("name"), value)
}

// assigned reads a SET clause.
func assigned(targets []node) map[string]any {
	columns := map[string]any{}
	for _, target := range targets {
		target = target.child("ResTarget")
		expression := target.child("val")
		if several := expression.child("MultiAssignRef"); several != nil {
			expression = columnValue(several)
		}
		write(columns, target, expression)
	}
	return columns
}

// columnValue returns one column's value in SET (a, b) = (1, 2).
func columnValue(several node) node {
	row := several.child("source").child("RowExpr").children("args")
	if i := columnIndex(several); i < len(row) && !expands(row) {
		return row[i]
	}
	return nil
}

func columnIndex(several node) int {
	column, _ := several["colno"].(json.Number)
	n, _ := column.Int64()
	return int(n) - 1
}

// expands reports whether a row has a t.*, which moves the values after it to other columns.
func expands(row []node) bool {
	for _, item := range row {
		for _, path := range [][]node{
			item.child("ColumnRef").children("fields"), item.child("A_Indirection").children("indirection"),
		} {
			if len(path) > 0 && path[len(path)-1]["A_Star"] != nil {
				return true
			}
		}
	}
	return false
}

// inserted reads the rows of an INSERT. There are none if they come from a query.
func inserted(targets []node, rows [][]node) map[string]any {
	if len(targets) == 0 {
		return nil
	}
	columns := map[string]any{}
	for _, row := range rows {
		if len(row) != len(targets) || expands(row) {
			rows = nil
			break
		}
		for i, target := range targets {
			write(columns, target.child("ResTarget"), row[i])
		}
	}
	if len(rows) == 0 {
		for _, target := range targets {
			write(columns, target.child("ResTarget"), nil)
		}
	}
	return columns
}
