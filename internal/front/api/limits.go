package api

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/limit"
)

func parseCounterQuery(values url.Values) (q limit.Query, err error) {
	q.Count = 100
	for name := range values {
		value := values.Get(name)
		number, notNumber := strconv.ParseUint(value, 10, 30)
		switch name {
		case "name":
			q.Limit = value
		case "search":
			q.Search = value
		case "skip":
			if notNumber != nil {
				return q, web.Fail(http.StatusBadRequest, "skip: give the number of counters to leave out")
			}
			q.Offset = int(number)
		case "limit":
			if notNumber != nil || number < 1 || number > maxPage {
				return q, web.Fail(http.StatusBadRequest, "limit: give a number from 1 to %d", maxPage)
			}
			q.Count = int(number)
		default:
			return q, web.Fail(http.StatusBadRequest, "there is no parameter %.40q", name)
		}
	}
	return q, nil
}

func (a api) listCounters(w http.ResponseWriter, r *web.Request) error {
	q, err := parseCounterQuery(r.URL.Query())
	if err != nil {
		return err
	}
	inForce, err := a.Gate.LimitsInForce(r.Context())
	if err != nil {
		return err
	}
	counters, hasMore, err := limit.Fullest(a.View(r), inForce, q)
	return answer(w, map[string]any{"counters": append([]limit.Counter{}, counters...), "more": hasMore}, err)
}
