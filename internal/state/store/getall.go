package store

import (
	"slices"
	"strconv"
	"strings"
)

// idsPerQuery is the length of every list of ids. Each text of a statement is prepared and kept, so a shorter list is
// padded.
const idsPerQuery = 64

// GetAll returns those of the rows with these ids that exist, from a table that has no parent. It needs far fewer
// queries than Get would.
func (t Table[T]) GetAll(v View, ids []string) (map[string]T, error) {
	entries, err := v.GetAll(t.Name, ids)
	if err != nil {
		return nil, err
	}
	all := make(map[string]T, len(entries))
	for _, entry := range entries {
		all[entry.ID], err = t.decode(entry.Value)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (r reader) GetAll(table string, ids []string) (all []Entry, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	places := make([]string, idsPerQuery)
	for i := range places {
		places[i] = "$" + strconv.Itoa(i+1)
	}
	query := "SELECT id, value FROM tollbar_" + table + " WHERE id IN (" + strings.Join(places, ", ") + ")"
	var statements []Statement
	for part := range slices.Chunk(distinct(ids), idsPerQuery) {
		padded := make([]any, idsPerQuery)
		for i := range padded {
			padded[i] = part[min(i, len(part)-1)]
		}
		statements = append(statements, statement(query, padded...).eachEntry(func(e Entry) { all = append(all, e) }))
	}
	err = r.send(statements...)
	return all, err
}

func (v overlayView) GetAll(table string, ids []string) (all []Entry, err error) {
	for _, id := range distinct(ids) {
		value, err := v.Get(Key{Table: table, ID: id})
		if err != nil {
			return nil, err
		}
		if value != nil {
			all = append(all, Entry{id, value})
		}
	}
	return all, nil
}

// distinct returns each id once, in order.
func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }
