package sqltext

import (
	"strings"
	"unicode"
)

// kinds holds the statements whose type does not start with their kind.
var kinds = map[string]string{
	"CheckPointStmt":      "checkpoint",
	"CompositeTypeStmt":   "create",
	"ConstraintsSetStmt":  "set",
	"CreatedbStmt":        "create",
	"DefineStmt":          "create",
	"DropdbStmt":          "drop",
	"IndexStmt":           "create",
	"RenameStmt":          "alter",
	"ReplicaIdentityStmt": "alter",
	"RuleStmt":            "create",
	"SecLabelStmt":        "label",
	"VariableSetStmt":     "set",
	"VariableShowStmt":    "show",
	"ViewStmt":            "create",
}

func isStatement(key string) bool {
	return strings.HasSuffix(key, "Stmt") && unicode.IsUpper(rune(key[0]))
}

func kindOf(nodeType string, body node) string {
	if kind, ok := kinds[nodeType]; ok {
		return kind
	}
	kind := strings.ToLower(nodeType[:1+strings.IndexFunc(nodeType[1:], unicode.IsUpper)])
	switch {
	case kind == "grant" && body["is_grant"] != true:
		return "revoke"
	case kind == "vacuum" && body["is_vacuumcmd"] != true:
		return "analyze"
	}
	return kind
}
