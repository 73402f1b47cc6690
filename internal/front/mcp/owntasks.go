package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file has what the gate says about tasks itself, as opposed to what it guards.

const (
	tasksExtension = metaPrefix + "tasks"
	// taskVersion is the one version of the protocol in which tasks are not an extension.
	taskVersion = "2025-11-25"
	// maxTaskRequests is how many tasks are asked for their status at once.
	maxTaskRequests = 8
)

// offerTasks adds tasks to the capabilities of several servers. Each tool says for itself whether it runs as one.
func offerTasks(offered map[string]any, version string) {
	none := map[string]any{}
	if version == taskVersion {
		calls := map[string]any{"tools": map[string]any{"call": none}}
		offered["tasks"] = map[string]any{"list": none, "cancel": none, "requests": calls}
	} else if version >= newEraVersion {
		offered["extensions"] = map[string]any{tasksExtension: none}
	}
}

// ownResult returns the answer to a call whose result the gate has made, such as a refusal.
//
// A client of the older protocol that asks for a task can read nothing else, so it gets one that has ended. Its status
// is "completed", since the TypeScript SDK does not fetch the result of one that has failed.
func (p *proxy) ownResult(call *message, result json.RawMessage) []byte {
	if call.version() != "" || members(call.params.Get("task")) == nil {
		return resultLine(call.id, result)
	}
	id, now := "tollbar-"+rand.Text(), quote(time.Now().UTC().Format(time.RFC3339))
	ttl := strconv.AppendInt(nil, continuationTime.Milliseconds(), 10)
	status := strictjson.Object{}.With("taskId", quote(id)).With("status", quote("completed")).
		With("createdAt", now).With("lastUpdatedAt", now).With("ttl", ttl)
	related := strictjson.Object{}.With("taskId", quote(id)).JSON()
	meta := members(members(result).Get("_meta")).With(metaPrefix+"related-task", related)
	r := &running{task: id, ownStatus: status.JSON(), final: members(result).With("_meta", meta.JSON()).JSON()}
	p.storeCall(taskName+id, r, continuationTime)
	p.ownTasks.put(id, r)
	return resultLine(call.id, members(result).With("task", r.ownStatus).JSON())
}

// answerForTasks answers a request about tasks that no server can, and reports whether it was one.
func (p *proxy) answerForTasks(ctx context.Context, m *message) bool {
	if m.id == nil || !strings.HasPrefix(m.method, "tasks/") {
		return false
	}
	own := p.ownTasks.get(m.params.Text("taskId"))
	switch {
	case m.method == "tasks/list" && p.hub != nil:
		p.guard(ctx, m, func(ctx context.Context, _ *exchange) []byte { return p.listTasks(ctx, m) })
	case own == nil || m.method == "tasks/list":
		return false
	case m.method == "tasks/get":
		p.client.answer(m.id, resultLine(m.id, own.ownStatus))
	case m.method == "tasks/result":
		p.client.answer(m.id, resultLine(m.id, own.final))
	default:
		p.refuse(m, invalidParams, "this task has ended")
	}
	return true
}

// listTasks answers tasks/list for several servers. It asks for each of the session's tasks, so it starts no server,
// and sees nobody else's tasks on one that is shared.
func (p *proxy) listTasks(ctx context.Context, m *message) []byte {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	tasks := p.tasks.all()
	statuses := make([]json.RawMessage, len(tasks))
	var asking sync.WaitGroup
	slots := make(chan struct{}, maxTaskRequests)
	for i, r := range tasks {
		slots <- struct{}{}
		asking.Go(func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, failureTimeout)
			defer cancel()
			status, err := p.server.request(ctx, "tasks/get", protocolParams(m.params).With("taskId", quote(r.task)))
			if err == nil && status.Text("taskId") == r.task { // a task that its server has forgotten is left out
				statuses[i] = statusOnly(status)
			}
		})
	}
	asking.Wait()
	statuses = slices.DeleteFunc(statuses, func(status json.RawMessage) bool { return status == nil })
	return p.screenedLine(resultLine(m.id, strictjson.Object{}.With("tasks", p.withOwnTasks(statuses)).JSON()))
}

// statusOnly returns a task's status without its result or its requests, which only tasks/get has guarded.
func statusOnly(status strictjson.Object) json.RawMessage {
	kept := []string{
		"taskId", "status", "statusMessage", "createdAt", "lastUpdatedAt",
		"ttl", "ttlMs", "pollInterval", "pollIntervalMs",
	}
	return slices.DeleteFunc(status, func(m strictjson.Member) bool { return !slices.Contains(kept, m.Name) }).JSON()
}

// withOwnTasks returns an array of statuses, with those of the gate's own tasks, oldest first.
func (p *proxy) withOwnTasks(statuses []json.RawMessage) json.RawMessage {
	for _, r := range p.ownTasks.all() {
		statuses = append(statuses, r.ownStatus)
	}
	slices.SortStableFunc(statuses, func(a, b json.RawMessage) int {
		return cmp.Compare(members(a).Text("createdAt"), members(b).Text("createdAt"))
	})
	return strictjson.Join(statuses)
}
