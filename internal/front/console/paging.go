package console

import (
	"net/url"

	"github.com/tollbar/tollbar/internal/state/ledger"
)

// window is one page of a set of records. Pages are cut at records' numbers, so new records move no row to another.
type window struct {
	rows                  ledger.Set
	Earlier, Later, Total int64  // how many of the set come before the page, how many after it, and how many it has
	Older, Newer, Newest  string // links, which are empty where there is no such page
}

// newWindow chooses the page that the parameter before or after names, or else the newest.
func newWindow(all ledger.Set, size int, address *url.URL) window {
	query := address.Query()
	rows := all.Newest(size)
	if before := numberIn(query.Get("before")); before > 0 {
		rows = all.Before(before).Newest(size)
	} else if query.Has("after") {
		rows = all.After(numberIn(query.Get("after"))).Oldest(size)
	}
	return windowOf(all, rows, address)
}

// windowOf describes some consecutive rows of a set.
func windowOf(all, rows ledger.Set, address *url.URL) window {
	w := window{rows: rows, Total: all.Count()}
	if rows.Count() > 0 {
		w.Earlier, w.Later = all.Before(rows.First()).Count(), all.After(rows.Last()).Count()
	}
	first := withoutPage(address)
	if w.Earlier > 0 {
		w.Older = with(first, "before", rows.First())
	}
	if w.Later > 0 {
		w.Newer = with(first, "after", rows.Last())
	}
	if first.RawQuery != address.Query().Encode() {
		w.Newest = first.RequestURI()
	}
	return w
}

// FromNewest returns the first and last of the page's places in a list that starts with the newest.
func (w window) FromNewest() [2]int64 { return [2]int64{w.Later + 1, w.Total - w.Earlier} }

// FromOldest returns the same for a list that starts with the oldest.
func (w window) FromOldest() [2]int64 { return [2]int64{w.Earlier + 1, w.Total - w.Later} }
