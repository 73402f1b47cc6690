// Console times each page of the console on 10,000 records and on 1,000,000.
// It asks the two servers in turn, so that a busy machine slows both alike.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/server"
	"github.com/tollbar/tollbar/internal/server/identity"
)

const (
	small, large = 10_000, 1_000_000
	maxRatio     = 2
)

// The capitals stand for values from the middle of each ledger. The user "rare" has one record, which is the oldest.
var pages = []string{
	"decisions", "decisions?before=RECORD", "decisions?show=all", "decisions?user=rare", "decisions?user=nobody",
	"decisions?user=approver_1", "decisions?agent=coder", "decisions?decision=deny", "decisions?session=SESSION",
	"decisions?tool=issue_refund", "decisions?tool=crm_*", "decisions?rule=issue_refund/small",
	"decisions?since=SINCE&until=UNTIL", "decisions?agent=support&tool=get_*&decision=allow&since=SINCE",
	"records/RECORD", "records/RECORD/session", "records/RECORD/proof",
	"approvals", "approvals/REQUEST", "findings", "findings/FINDING",
	"limits", "limits?all", "ledger", "freezes", "playground",
	"tools", "asks", "report", "report?since=1h", "report/download",
	"/v1/records", "/v1/records?user=rare", "/v1/records?rule=small&since=SINCE",
	"findings/FINDING?preview",
}

var (
	states = flag.String("states", "", "a `folder` that keeps the two states for later runs, within a day")
	only   = flag.String("only", "", "time only the pages whose paths match this `regexp`")
)

type site struct {
	url    string
	client *http.Client
	names  *strings.Replacer
	token  string
}

func main() {
	flag.Parse()
	if !measure() {
		log.Fatalf("a page took more than %d times as long", maxRatio)
	}
}

func measure() (ok bool) {
	ctx, dir := context.Background(), kit.Must(os.MkdirTemp("", "console"))
	defer os.RemoveAll(dir)
	var sites []site
	for _, size := range []int64{small, large} {
		g, names := open(ctx, fmt.Sprint(cmp.Or(*states, dir), "/", size), size)
		defer g.Close()
		listening := httptest.NewServer(server.New(g, kit.Must(server.NewTelemetry(ctx)), server.Config{MaxRequests: 10, Log: slog.New(slog.DiscardHandler)}))
		defer listening.Close()
		s := site{listening.URL, &http.Client{Jar: kit.Must(cookiejar.New(nil))}, names, newToken(ctx, g)}
		s.time(kit.Must(console.Link(ctx, g.State().Store, s.token)))
		sites = append(sites, s)
	}
	fmt.Printf("\n%-62s %12d %12d %8s %9s %23s\n", "median, by records", small, large, "ratio", "fastest", "first view of the larger")
	ok = true
	chosen := kit.Must(regexp.Compile(*only))
	for _, page := range pages {
		if !chosen.MatchString(page) {
			continue
		}
		var times [2][]time.Duration
		for start := time.Now(); len(times[0]) < 7 || time.Since(start) < time.Second; {
			for i, s := range sites {
				times[i] = append(times[i], s.time(s.names.Replace(page)))
			}
		}
		first, fastest := times[1][0], slices.Min(times[1]).Seconds()/slices.Min(times[0]).Seconds()
		few, many := 1000*kit.Median(times[0]).Seconds(), 1000*kit.Median(times[1]).Seconds()
		fmt.Printf("%-62s %9.1f ms %9.1f ms  %5.2f x %7.2f x %20.1f ms\n", page, few, many, many/few, fastest, 1000*first.Seconds())
		ok = ok && many <= maxRatio*few
	}
	return ok
}

func newToken(ctx context.Context, g *gate.Instance) string {
	holder := &identity.Token{User: "bench", Roles: []identity.Role{identity.Admin, identity.Approver}}
	return kit.Must(identity.CreateToken(ctx, g.State().Store, holder, time.Hour, ""))
}

func (s site) time(path string) time.Duration {
	if !strings.HasPrefix(path, "/") {
		path = console.Path + "/" + path
	}
	request := kit.Must(http.NewRequest(http.MethodGet, s.url+path, nil))
	if strings.HasPrefix(path, "/v1/") {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	start := time.Now()
	response, err := s.client.Do(request)
	kit.Must(0, err)
	defer response.Body.Close()
	kit.Must(io.Copy(io.Discard, response.Body))
	if response.StatusCode != http.StatusOK || strings.HasSuffix(response.Request.URL.Path, "/sign-in") {
		log.Fatalf("%s answered %d at %s", path, response.StatusCode, response.Request.URL.Path)
	}
	return time.Since(start)
}
