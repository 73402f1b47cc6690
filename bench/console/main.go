// Console times each page of the console on 10,000 records and on 1,000,000.
// It asks the two servers in turn, so that a busy machine slows both alike. A first view is one for which the
// ledger's cache is empty. Only later views decide the exit status.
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
	"runtime"
	"strings"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/server"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

const (
	small, large = 10_000, 1_000_000
	maxRatio     = 2

	rounds    = 7
	roundTime = 100 * time.Millisecond // of CPU time
)

// The capitals stand for values from the middle of each ledger. The user "rare" has one record, which is the oldest.
var pages = []string{
	"decisions", "decisions?before=RECORD", "decisions?show=all", "decisions?user=rare", "decisions?user=nobody",
	"decisions?user=approver_1", "decisions?agent=coder", "decisions?decision=deny", "decisions?session=SESSION",
	"decisions?tool=issue_refund", "decisions?tool=crm_*", "decisions?rule=issue_refund/small",
	"decisions?since=SINCE&until=UNTIL", "decisions?agent=support&tool=get_*&decision=allow&since=SINCE",
	"decisions?after=RECORD", "decisions?last=24h", "decisions?last=30d", "decisions?rule=never",
	"policies/POLICY", "records/RECORD", "records/RECORD/session", "records/RECORD/proof",
	"approvals", "approvals/REQUEST", "findings", "findings?status=dismissed", "findings/FINDING",
	"limits", "limits?skip=60", "limits?limit=issue_refund/item", "limits?counter=COUNTER",
	"limits?q=nobody", "limits?q=003", "limits?q=item", "limits?q=item+003",
	"ledger", "freezes", "playground",
	"tools", "tools?q=refund", "asks", "asks?last=7d",
	"report", "report?since=1h", "report?since=SINCE&until=UNTIL", "report/download",
	"/v1/records", "/v1/records?user=rare", "/v1/records?rule=small&since=SINCE",
	"/v1/limits?limit=60&search=003",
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
		listening := httptest.NewServer(server.New(g, kit.Must(server.NewTelemetry(ctx)),
			server.Config{MaxRequests: 10, Log: slog.New(slog.DiscardHandler)}))
		defer listening.Close()
		s := site{listening.URL, &http.Client{Jar: kit.Must(cookiejar.New(nil))}, names, newToken(ctx, g)}
		s.get(kit.Must(console.Link(ctx, g.State().Store, s.token)))
		sites = append(sites, s)
	}
	fmt.Printf("\n%-64s %-36s %s\n", "", "a later view", "a first view")
	fmt.Printf("%-62s %9d %9d %7s %8s %9[2]d %9[3]d %7[4]s\n",
		"ms of CPU, by records", small, large, "ratio", "elapsed")
	ok = true
	chosen := kit.Must(regexp.Compile(*only))
	for _, page := range pages {
		if !chosen.MatchString(page) {
			continue
		}
		first, later := compare(sites, page, ledger.EmptyCache), compare(sites, page, func() {})
		fmt.Printf("%-62s %s %6.2f x %s\n", page, later, later.elapsedRatio, first)
		ok = ok && later.many <= maxRatio*later.few
	}
	return ok
}

// comparison has the CPU time of one view of a page on each ledger, in milliseconds.
type comparison struct{ few, many, elapsedRatio float64 }

func (c comparison) String() string {
	return fmt.Sprintf("%9.1f %9.1f %5.2f x", c.few, c.many, c.many/c.few)
}

// compare gives each site several rounds with a page, in turn, and returns the median rounds.
func compare(sites []site, page string, before func()) comparison {
	var used, elapsed [2][]float64
	for range rounds {
		for i, s := range sites {
			cpu, wall := s.round(s.names.Replace(page), before)
			used[i] = append(used[i], 1000*cpu.Seconds())
			elapsed[i] = append(elapsed[i], wall.Seconds())
		}
	}
	return comparison{kit.Median(used[0]), kit.Median(used[1]), kit.Median(elapsed[1]) / kit.Median(elapsed[0])}
}

// round asks for a page many times, calls before each time, and returns the mean times of a view.
//
// One view is too short to measure. Both sites share a heap, and a collection costs more than most pages, whichever
// site's garbage it is. The kernel also adds another thread's time only at a tick or when that thread stops. So a
// round starts with no garbage, and lasts long enough to pay for its own collections in proportion.
func (s site) round(path string, before func()) (cpu, elapsed time.Duration) {
	runtime.GC()
	usedBefore, start := kit.CPUTime(), time.Now()
	views := 0
	for kit.CPUTime()-usedBefore < roundTime {
		before()
		s.get(path)
		views++
	}
	return (kit.CPUTime() - usedBefore) / time.Duration(views), time.Since(start) / time.Duration(views)
}

func newToken(ctx context.Context, g *gate.Instance) string {
	holder := &identity.Token{User: "bench", Roles: []identity.Role{identity.Admin, identity.Approver}}
	return kit.Must(identity.CreateToken(ctx, g.State().Store, holder, time.Hour, ""))
}

func (s site) get(path string) {
	if !strings.HasPrefix(path, "/") {
		path = console.Path + "/" + path
	}
	request := kit.Must(http.NewRequest(http.MethodGet, s.url+path, nil))
	if strings.HasPrefix(path, "/v1/") {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	kit.Must(0, err)
	defer response.Body.Close()
	kit.Must(io.Copy(io.Discard, response.Body))
	if response.StatusCode != http.StatusOK || strings.HasSuffix(response.Request.URL.Path, "/sign-in") {
		log.Fatalf("%s answered %d at %s", path, response.StatusCode, response.Request.URL.Path)
	}
}
