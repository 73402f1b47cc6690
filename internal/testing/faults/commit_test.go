//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// fate is what becomes of a commit.
type fate int

const (
	fails fate = iota
	landsButFails
	succeeds
)

// fates makes half of the commits report failure, while it is on.
type fates struct {
	isOn atomic.Bool
	mu   sync.Mutex
	dice *rand.Rand
}

func (f *fates) next() fate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isOn.Load() {
		return succeeds
	}
	return min(fate(f.dice.IntN(4)), succeeds)
}

func (f *fates) torment(b *bank) {
	f.isOn.Store(true)
	b.await("failed commits", &b.outages, size(200, 5000))
	f.isOn.Store(false)
	if b.settle().unheard == 0 {
		b.t.Error("no allow landed unheard")
	}
}

// tampered is a store with another Update.
type tampered struct {
	store.Store
	update func(commit func(func(store.Tx) error) error, change func(store.Tx) error) error
}

func (s tampered) Update(ctx context.Context, d store.Durability, change func(store.Tx) error, plans ...store.Plan) error {
	return s.update(func(change func(store.Tx) error) error { return s.Store.Update(ctx, d, change, plans...) }, change)
}

// inProcess opens a gate on the bank's state, behind s.
func (b *bank) inProcess(s tampered) sender {
	p, err := policy.Load(b.dir+"/tollbar.yaml", policy.Options{})
	testkit.Check(b.t, err)
	config := gate.Config{State: b.state, KeyDir: b.keyDir()}
	ring, err := config.OpenState(b.t.Context(), b.state)
	testkit.Check(b.t, err)
	s.Store = ring.Store
	ring.Store = s
	g, err := gate.New(p, ring, config)
	testkit.Check(b.t, err)
	b.t.Cleanup(func() { g.Close() })
	return func(_ *rand.Rand, key, body string) event.Decision {
		decoder := wire.Decoder{Sizes: p.Sizes, Caller: event.Caller{Agent: "teller", User: "ada"}, Session: "s"}
		e := decoder.Decode([]byte(body))
		e.Host.Once = &event.Once{Key: key, Digest: key}
		return g.Handle(context.Background(), e)
	}
}

var errWrite = errors.New("input/output error")

func rolledBack(change func(store.Tx) error) func(store.Tx) error {
	return func(tx store.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return errWrite
	}
}

func TestCommitsThatFailOnSQLite(t *testing.T) {
	b := newBank(t, t.TempDir())
	f := &fates{dice: b.dice()}
	b.load(b.inProcess(tampered{update: func(commit func(func(store.Tx) error) error, change func(store.Tx) error) error {
		switch f.next() {
		case fails:
			return commit(rolledBack(change))
		case landsButFails:
			return errors.Join(commit(change), errWrite)
		}
		return commit(change)
	}}))
	f.torment(b)
}

func TestCommitsThatFailOnPostgres(t *testing.T) {
	direct := testkit.Database(t)
	b := newBank(t, direct)
	f := &fates{dice: b.dice()}
	address, err := url.Parse(direct)
	testkit.Check(t, err)
	relayed := fmt.Sprintf("postgres://postgres@%s%s?sslmode=disable", relay(t, address.Query().Get("host")+"/.s.PGSQL.5432", f), address.Path)
	server := b.start("--state", relayed).url()
	b.load(b.overHTTP(func(*rand.Rand) string { return server }))
	f.torment(b)
}

// preparesCommit matches the Parse message in which pgx names the statement COMMIT.
var preparesCommit = regexp.MustCompile(`(stmtcache_\w+)\x00COMMIT\x00`)

// relay stands before a PostgreSQL socket, and hangs up before a COMMIT or in place of its reply.
func relay(t *testing.T, socket string, f *fates) net.Addr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	carry := func(client net.Conn) {
		defer client.Close()
		database, err := net.Dial("unix", socket)
		if err != nil {
			return
		}
		var isDoomed atomic.Bool
		var commit []byte // what starts a COMMIT on this connection, once that statement is prepared
		go func() {
			defer database.Close()
			io.Copy(filter{database, func(query []byte) bool {
				if name := preparesCommit.FindSubmatch(query); name != nil {
					commit = fmt.Appendf(nil, "\x00%s\x00", name[1]) // a Bind message names no portal, and then the statement
				}
				if commit == nil || !bytes.Contains(query, commit) {
					return true
				}
				next := f.next()
				isDoomed.Store(next == landsButFails)
				return next != fails
			}}, client)
		}()
		io.Copy(filter{client, func([]byte) bool { return !isDoomed.Load() }}, database)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go carry(client)
		}
	}()
	return listener.Addr()
}

type filter struct {
	to     io.Writer
	passes func([]byte) bool
}

func (f filter) Write(p []byte) (int, error) {
	if !f.passes(p) {
		return 0, errWrite
	}
	return f.to.Write(p)
}

// forgetful drops the writes that it is told to.
type forgetful struct {
	store.Tx
	drops func(kind string, value []byte) bool
}

func (f forgetful) Put(k store.Key, row store.Row) error {
	if f.drops(k.Table, row.Value) {
		return nil
	}
	return f.Tx.Put(k, row)
}

func TestTheAuditCatchesAStoreThatLies(t *testing.T) {
	b := newBank(t, t.TempDir())
	var commits atomic.Int64
	b.load(b.inProcess(tampered{update: func(commit func(func(store.Tx) error) error, change func(store.Tx) error) error {
		if commits.Add(1)%5 == 0 {
			commit(rolledBack(change))
			return nil
		}
		return commit(func(tx store.Tx) error {
			return change(forgetful{tx, func(kind string, value []byte) bool {
				return kind == "counters" || kind == "charges" || kind == "repeats" || kind == "marks" ||
					kind == "approvals" && bytes.Contains(value, []byte(`"used"`))
			}})
		})
	}}))
	b.await("allows", &b.allows, 400)
	problems := strings.Join(b.audit().problems, "\n")
	for _, want := range []string{
		"is not in the ledger", "is overrun", "its counter says", "approval ap_", `event "`,
		"has no mark", "was allowed after",
	} {
		if !strings.Contains(problems, want) {
			t.Errorf("the audit never says %q", want)
		}
	}
}
