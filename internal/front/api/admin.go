package api

import (
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Bounds on one page: its items, the records that are searched for them, and their bytes.
const (
	maxPage      = 1000
	maxPageBytes = 8 << 20
)

type page struct {
	Records []ledger.Shown `json:"records"`
	Next    int64          `json:"next"` // what to give as `after`
	More    bool           `json:"more"`
	Pruned  int64          `json:"pruned,omitempty"` // the last record that is in an archive
}

type recordQuery struct {
	ledger.Filter
	after, limit int64
}

func parseRecordQuery(values url.Values) (q recordQuery, err error) {
	q.limit = 100
	texts := map[string]*string{
		"type": &q.Type, "agent": &q.Agent, "user": &q.User, "session": &q.Session,
		"tool": &q.Tool, "decision": &q.Decision, "reason": &q.Reason, "rule": &q.Rule,
	}
	for name := range values {
		switch value := values.Get(name); name {
		case "after":
			q.after, err = strconv.ParseInt(value, 10, 64)
		case "limit":
			q.limit, err = strconv.ParseInt(value, 10, 64)
			if q.limit < 1 || q.limit > maxPage {
				err = errors.New("give a number from 1 to " + strconv.Itoa(maxPage))
			}
		case "since":
			q.Since, err = time.Parse(time.RFC3339, value)
		case "until":
			q.Until, err = time.Parse(time.RFC3339, value)
		default:
			if texts[name] == nil {
				return q, web.Fail(http.StatusBadRequest, "there is no parameter %.40q", name)
			}
			*texts[name] = value
			err = q.Check()
		}
		if err != nil {
			return q, web.Fail(http.StatusBadRequest, "%s: %v", name, err)
		}
	}
	return q, nil
}

func (a api) listRecords(w http.ResponseWriter, r *web.Request) error {
	q, err := parseRecordQuery(r.URL.Query())
	if err != nil {
		return err
	}
	search, err := ledger.SearchAfter(r.Context(), a.View(r), q.after)
	if err != nil {
		return err
	}
	found, err := search.FindOrDamaged(q.Filter)
	if err != nil {
		return err
	}
	p, size := page{Records: []ledger.Shown{}, Pruned: search.Pruned}, 0
	var erasures ledger.Erasures
	err = found.Oldest(int(q.limit)).EachStored(func(stored store.Record) error {
		if size > maxPageBytes {
			return ledger.ErrStop
		}
		record, err := ledger.Open(stored)
		if err != nil {
			return store.Refusal(err.Error())
		}
		if err := erasures.Check(r.Context(), a.View(r), &record); err != nil {
			return err
		}
		p.Records, p.Next = append(p.Records, record.Shown()), stored.Number
		size += len(stored.Body)
		return nil
	})
	p.More = found.Last() > p.Next
	if !p.More {
		p.Next = max(q.after, search.Last)
	}
	return answer(w, p, err)
}

func (a api) showRecord(w http.ResponseWriter, r *web.Request) error {
	record, err := a.Record(r)
	if err != nil {
		return web.WithStatus(err)
	}
	return web.JSON(w, http.StatusOK, record.Shown())
}

// checkpoint sends the latest checkpoint. It signs nothing, so that no client can spend the key's quota.
func (a api) checkpoint(w http.ResponseWriter, r *web.Request) error {
	c, err := ledger.Latest(a.View(r))
	if err != nil {
		return err
	} else if c.Size == 0 {
		return web.Fail(http.StatusNotFound, "no checkpoint has been signed")
	}
	web.Send(w, http.StatusOK, "text/plain; charset=utf-8", []byte(c.Note))
	return nil
}

func (a api) listFreezes(w http.ResponseWriter, r *web.Request) error {
	all, err := a.Operator(r).Freezes(r.Context())
	return answer(w, map[string]any{"freezes": append([]control.Freeze{}, all...)}, err)
}

func (a api) freezing(frozen bool) func(http.ResponseWriter, *web.Request) error {
	return func(w http.ResponseWriter, r *web.Request) error {
		var f control.Freeze
		if err := readFields(w, r,
			map[string]*string{"agent": &f.Agent, "user": &f.User, "note": &f.Note}); err != nil {
			return err
		}
		if !frozen {
			if err := a.CheckNotFrozen(r); err != nil {
				return err
			}
		}
		f, err := a.Operator(r).SetFrozen(r.Context(), f, frozen)
		return answer(w, f, err)
	}
}
