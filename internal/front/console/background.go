package console

import "time"

// backgroundWait is how long a button waits for its work, so that a small ledger's result is on the next page.
const backgroundWait = time.Second

// inBackground starts work, and returns once it has ended or backgroundWait has passed.
func inBackground(work func()) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		work()
	}()
	select {
	case <-ended:
	case <-time.After(backgroundWait):
	}
}
