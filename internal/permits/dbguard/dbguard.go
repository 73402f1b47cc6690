// Package dbguard writes the SQL that makes PostgreSQL itself refuse a write
// which has no permit.
package dbguard

import (
	_ "embed"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/keys"
)

// SpentTable is where the guard keeps used permits.
const SpentTable = "tollbar.spent"

var (
	//go:embed guard.sql
	guardSQL string
	//go:embed check.py
	checkPython string
)

// Install returns one transaction that installs or updates the guard, with its keys.
func Install(tables []*policy.Permit, all []keys.Key) string {
	columns := map[string][]string{}
	for _, p := range tables {
		columns[p.Table] = append(append(columns[p.Table], permits.Column), p.Unchecked...)
		for _, column := range p.Columns {
			columns[p.Table] = append(columns[p.Table], column.Name)
		}
	}
	var out strings.Builder
	out.WriteString(strings.Replace(guardSQL, "-- check.py\n", checkPython, 1))
	for _, table := range slices.Sorted(maps.Keys(columns)) {
		var names []string
		for _, name := range slices.Compact(slices.Sorted(slices.Values(columns[table]))) {
			names = append(names, literal(name))
		}
		fmt.Fprintf(&out, "\nCALL tollbar.protect(%s, %s, ARRAY[%s]);",
			literal(permits.Quote(table)), literal(table), strings.Join(names, ", "))
	}
	return transaction(out.String() + "\n\n" + keyStatements(all))
}

// Keys returns one transaction that brings the guard's keys up to date.
func Keys(all []keys.Key) string { return transaction(keyStatements(all)) }

func transaction(statements string) string {
	return "-- Written by `tollbar permit sql`. Run it as a superuser: psql -v ON_ERROR_STOP=1 -f FILE\n" +
		"BEGIN;\nSET LOCAL client_encoding = 'UTF8';\n" +
		"SET LOCAL client_min_messages = warning;\n\n" + statements + "\nCOMMIT;\n"
}

// keyStatements returns the SQL that stores the agents' keys. A revocation stays, so an old script cannot undo it.
func keyStatements(all []keys.Key) string {
	var out strings.Builder
	for _, k := range all {
		if !k.Ledger {
			fmt.Fprintf(&out, "INSERT INTO tollbar.keys AS old VALUES (%s, %s, %s, %t)\n"+
				"    ON CONFLICT (id) DO UPDATE SET revoked = old.revoked OR excluded.revoked;\n",
				literal(k.ID), bytea([]byte(k.Agent)), bytea(k.Public), k.Status == keys.Revoked)
		}
	}
	return out.String()
}

// literal quotes a name that the policy has checked, or one of ours.
func literal(name string) string {
	return `E'` + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(name) + `'`
}

// bytea returns the SQL for some bytes. It serves for an agent's name too, which may be any text.
func bytea(data []byte) string { return "decode('" + hex.EncodeToString(data) + "', 'hex')" }
