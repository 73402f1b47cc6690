package store

import "errors"

// Page is part of a list.
type Page[T any] struct {
	Items    []T
	Searched int
	Next     string // where to go on from, or "" at the end
}

// Search bounds a page.
type Search struct {
	After        string // an earlier page's Next
	Items, Reads int    // the most to return, and to look at
	Status       string // chooses rows by that column, in a table that has it
}

// ReadPage returns a page of a table, in order of position if it has that column, and otherwise of id.
// Load gets that value with each row, and says whether the row gives an item.
func ReadPage[E, T any](v View, t Table[E], s Search, load func(string, E) (T, bool, error)) (p Page[T], err error) {
	q := Query{Table: t.Name, OrderBy: "id", After: s.After, Limit: min(s.Items, s.Reads, 1000) + 1}
	if t.Position != nil {
		q.OrderBy = "position"
	}
	if s.Status != "" {
		q.Column, q.From, q.To = "status", s.Status, s.Status
	}
	for {
		entries, err := v.Select(q)
		if err != nil {
			return p, err
		}
		for _, entry := range entries {
			if len(p.Items) >= s.Items || p.Searched >= s.Reads {
				p.Next = q.After
				return p, nil
			}
			row, damage := t.decode(entry.Value)
			item, isChosen, err := load(entry.ID, row)
			if err := errors.Join(damage, err); err != nil {
				return p, err
			}
			p.Searched, q.After = p.Searched+1, entry.ID
			if isChosen {
				p.Items = append(p.Items, item)
			}
		}
		if len(entries) < q.Limit {
			return p, nil
		}
	}
}
