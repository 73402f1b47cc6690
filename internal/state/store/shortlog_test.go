package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestALogThatIsKeptShortStopsGrowing(t *testing.T) {
	const bound = 2 << 20
	for _, isKeptShort := range []bool{true, false} {
		dir := t.TempDir()
		s, err := openSQLite(t.Context(), dir, time.Now, false)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if isKeptShort {
			if err := KeepLogShort(t.Context(), s); err != nil {
				t.Fatal(err)
			}
		}
		for i := range 40 {
			text := strings.Repeat("x", 100_000+i)
			err := s.Update(t.Context(), Written, func(tx Tx) error { return Single[string]("text").Put(tx, text) })
			if err != nil {
				t.Fatal(err)
			}
		}
		log, err := os.Stat(filepath.Join(dir, FileName+"-wal"))
		if err != nil {
			t.Fatal(err)
		}
		if isShort := log.Size() < bound; isShort != isKeptShort {
			t.Errorf("kept short: %v, and the log has %d bytes", isKeptShort, log.Size())
		}
	}
}
