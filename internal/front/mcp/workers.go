package mcp

import "time"

// workerIdleTime is how long a goroutine that has answered a request waits for another.
const workerIdleTime = time.Second

// goOnWorker is the go statement, but uses an idle goroutine again if there is one. Deciding a call needs a deep stack,
// which a new goroutine would copy several times as it grows.
func (p *proxy) goOnWorker(job func()) {
	select {
	case p.idleWorkers <- job:
	default:
		go p.workUntilIdle(job)
	}
}

func (p *proxy) workUntilIdle(job func()) {
	for {
		job()
		select {
		case job = <-p.idleWorkers:
		case <-time.After(workerIdleTime):
			return
		case <-p.server.gone:
			return
		}
	}
}
