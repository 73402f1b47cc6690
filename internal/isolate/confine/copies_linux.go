package confine

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// makeCopies writes the Content of each rule that has Sync into a folder that the program cannot see.
func (l *Layout) makeCopies(folder string) error {
	for i := range l.rules {
		r := &l.rules[i]
		if r.Sync == nil {
			continue
		}
		r.copyPath = filepath.Join(folder, "copy-"+strconv.Itoa(i))
		if err := os.WriteFile(r.copyPath, r.Content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// syncCopies calls each rule's Sync every second, and once more when it is stopped. It logs only the last failures,
// since until then the screen is the program's.
func (l *Layout) syncCopies(log *slog.Logger) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for isLast := false; !isLast; {
			select {
			case <-time.After(time.Second):
			case <-stopping:
				isLast = true
			}
			for _, r := range l.rules {
				if r.Sync == nil {
					continue
				}
				if err := r.Sync(r.copyPath); err != nil && isLast {
					log.Warn("the program's changes to a file are lost", "file", r.Path, "cause", err)
				}
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
