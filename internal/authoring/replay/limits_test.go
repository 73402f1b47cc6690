package replay

import (
	"bytes"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTheLimitOfAConversation(t *testing.T) {
	testkit.Slow(t)
	dir := testkit.Files(t, "p.yaml", "version: 1\ntools: {look: {schema: true}}")
	p, err := policy.Load(filepath.Join(dir, "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	const start = `{"messages":[{"role":"assistant","function_call":{"name":"look","arguments":"{}"}}]`
	spaces := bytes.Repeat([]byte(" "), 256<<20)
	for size, want := range map[int]bool{256 << 20: true, 256<<20 + 1: false} {
		isRead := true
		r := Replayer{Policy: p, Config: gate.Config{State: store.InMemory}, Decoder: wire.Decoder{Sizes: p.Sizes}}
		r.Decided = func(Call) error { return nil }
		r.Unreadable = func(string, error) { isRead = false }
		padding := bytes.NewReader(spaces[:size-len(start)-1])
		testkit.Check(t, r.Read(t.Context(), "f", io.MultiReader(strings.NewReader(start), padding, strings.NewReader("}"))))
		testkit.Check(t, r.Finish(t.Context()))
		if isRead != want || (r.Readable > 0) != want {
			t.Errorf("of %d bytes, %d events were read", size, r.Readable)
		}
	}
}
