package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// failureTimeout bounds the gate's own request about a task that may have failed.
const failureTimeout = 5 * time.Second

// createdTask returns the id of the task that a result announces, in either era.
func createdTask(result strictjson.Object) string {
	if result.Text("resultType") == "task" {
		return result.Text("taskId")
	}
	return members(result.Get("task")).Text("taskId")
}

func (p *proxy) hasTask(id string) bool { return p.tasks.get(id) != nil }

// startTask remembers that a call has become a task.
func (p *proxy) startTask(r *running, id, server string) {
	r.task, r.server = id, server
	if !p.hub.isShared(server) { // another replica's process could have another session's task under this id
		p.storeCall(taskName+id, r, taskTime)
	}
	p.endUnanswered(p.tasks.put(id, r), false)
}

// adoptTask takes over a task that another process has stored. It may be nil.
func (p *proxy) adoptTask(r *running) {
	switch {
	case r == nil:
	case r.ownStatus != nil:
		p.ownTasks.claim(r.task, r)
	case p.hub.claimTask(r.task, r.server):
		p.tasks.claim(r.task, r)
	}
}

// isSessionTask reports whether this session has started a task, in this process or another.
func (p *proxy) isSessionTask(id string) bool {
	isKnown := func() bool { return p.hasTask(id) || p.ownTasks.get(id) != nil }
	if !isKnown() {
		p.adoptTask(p.loadCall(taskName + id))
	}
	return isKnown()
}

// isShared reports whether other sessions use a server's connection too.
func (h *hub) isShared(server string) bool {
	if h == nil {
		return false
	}
	m, _ := h.named(server)
	return m != nil && m.isShared()
}

// claimTask notes which server has a task, and reports whether that is so now. With no hub, the one server has all.
func (h *hub) claimTask(id, server string) bool {
	if h == nil {
		return server == ""
	}
	owner, _ := h.named(server)
	return owner != nil && (h.tasks.claim(id, owner) || h.tasks.get(id) == owner)
}

// checkTaskOwner refuses a request about a task that this client did not start.
// A server at a URL sees only the gate's credentials, so it cannot tell one caller's tasks from another's.
func (p *proxy) checkTaskOwner(ctx context.Context, m *message) error {
	if !strings.HasPrefix(m.method, "tasks/") {
		return nil
	}
	if m.method == "tasks/list" {
		if err := p.loadTasks(ctx); err != nil {
			p.Log.Error("a session's stored tasks cannot be read", "cause", err)
			return errors.New("this session's tasks cannot be read just now")
		}
		return nil
	}
	if err := m.params.ExactKeys("taskId"); err != nil {
		return err
	}
	if !p.isSessionTask(m.params.Text("taskId")) {
		return errors.New("no task with this id was started in this session")
	}
	return nil
}

// checkTaskReply guards the replies by which a task's result arrives. An error is left to failureCheck.
func (p *proxy) checkTaskReply(request, reply *message) {
	switch {
	case reply.failure() != nil:
	case request.method == "tasks/result":
		reply.replace(p.taskResult(request.params.Text("taskId"), reply.Get("result")), "result")
	default:
		reply.replace(p.checkTask(reply.Get("result")), "result")
	}
}

// admitTaskStatus reports whether a server's notification about a task may reach the client, and guards its result.
func (p *proxy) admitTaskStatus(m *message) bool {
	id := m.params.Text("taskId")
	if !p.hasTask(id) || p.checkInputRequests(&origin{caller: p.Caller}, p.hub.serverFor(m), m.params) != nil {
		return false
	}
	m.replace(p.checkTask(m.Get("params")), "params")
	if isBareFailure(m.params) {
		go p.fetchFailure(id)
	}
	return true
}

// checkTask guards the result inside a task's status, and reports a task that has ended without one.
func (p *proxy) checkTask(raw json.RawMessage) json.RawMessage {
	status := withoutOtherCases(members(raw), "result")
	id := status.Text("taskId")
	r := p.tasks.get(id)
	switch {
	case !strictjson.IsAbsent(status.Get("result")):
		status = status.With("result", p.taskResult(id, status.Get("result")))
	case r == nil:
	case status.Text("status") == "cancelled":
		p.endUnanswered(r, false)
	case status.Text("status") == "failed" && !strictjson.IsAbsent(status.Get("error")):
		p.endUnanswered(r, isRejection(status.Get("error")))
	}
	return status.JSON()
}

// isBareFailure reports whether a status says that a task has failed, and not how, as in the older protocol.
func isBareFailure(status strictjson.Object) bool {
	return status.Text("status") == "failed" && strictjson.IsAbsent(status.Get("result")) &&
		strictjson.IsAbsent(status.Get("error"))
}

// failureCheck returns the work of finding out whether a reply means that a task clearly failed, or nil if it cannot.
// The older protocol has a task's status in one reply, and its error in another.
func (p *proxy) failureCheck(request, reply *message) func() {
	id := request.params.Text("taskId")
	switch {
	case request.method == "tasks/get" && isBareFailure(members(reply.Get("result"))):
		return func() { p.fetchFailure(id) }
	case request.method == "tasks/result" && reply.failure() != nil && isRejection(reply.failure()):
		return func() { p.confirmFailure(id) }
	}
	return nil
}

// confirmFailure reports a task as failed if its status says so. The error in place of its result is not enough,
// since a server that has forgotten a task that did its work sends the same.
func (p *proxy) confirmFailure(id string) {
	status, err := p.requestForTask("tasks/get", id)
	if err == nil && status.Text("status") == "failed" {
		p.endUnanswered(p.tasks.get(id), true)
	}
}

// requestForTask sends the server a request about a task. It waits, so it must not run on the goroutine that reads the
// server.
func (p *proxy) requestForTask(method, id string) (strictjson.Object, error) {
	ctx, cancel := context.WithTimeout(context.Background(), failureTimeout)
	defer cancel()
	return p.server.request(ctx, method, strictjson.Object{}.With("taskId", quote(id)))
}

// fetchFailure asks how a task failed, and reports that. Clients often do not ask.
func (p *proxy) fetchFailure(id string) {
	r := p.tasks.get(id)
	if r == nil {
		return
	}
	r.fetch.Do(func() {
		result, err := p.requestForTask("tasks/result", id)
		if refused, ok := errors.AsType[*serverError](err); ok {
			p.endUnanswered(r, isRejection(refused.raw))
		} else if err == nil {
			p.taskResult(id, result.JSON())
		}
	})
}

// taskResult checks a task's result once, and gives the same answer from then on.
func (p *proxy) taskResult(id string, result json.RawMessage) json.RawMessage {
	if strictjson.IsAbsent(result) { // there is none yet
		return result
	}
	if r := p.tasks.get(id); r != nil {
		r.finish.Do(func() {
			parsed, _ := checked.Parse(result)
			mayReport := p.claimEnding(r, strictjson.Digest(parsed))
			if mayReport {
				r.final = p.checkResult(r, result)
			}
		})
		if r.final != nil {
			return r.final
		}
	}
	const message = "This task did not start through this gate, or has ended already, so its result is withheld."
	return refusalResult(&event.Decision{Verdict: event.Deny, Reason: event.RequestInvalid, Message: message}, true)
}
