package mcp

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// The hub keeps a client's subscriptions and its log level, and passes them to each server when that is reached.

const (
	toolsChangedMethod = "notifications/tools/list_changed"
	acknowledgedMethod = "notifications/subscriptions/acknowledged"
)

// about returns the params of a notification that belongs to a subscription.
func about(subscription *message) strictjson.Object {
	return strictjson.Object{}.With("_meta",
		strictjson.Object{}.With(metaPrefix+"subscriptionId", subscription.id).JSON())
}

// subscribe takes a subscriptions/listen, which lasts until the client cancels it. One that is only about lists starts
// no server. One about resources or tasks starts them all, and the first to acknowledge it speaks for the hub.
func (h *hub) subscribe(m *message) {
	wanted := members(m.params.Get("notifications"))
	needsServers := texts(wanted.Get("resourceSubscriptions"), "") != nil || texts(wanted.Get("taskIds"), "") != nil
	acknowledge := func() {
		if h.acknowledged.claim(idKey(m.id), true) {
			h.out.send(notificationLine(acknowledgedMethod, about(m).With("notifications", wanted.JSON())))
		}
	}
	if needsServers && h.members() != nil {
		time.AfterFunc(commandGrace, acknowledge)
	} else {
		acknowledge()
	}
	h.mu.Lock()
	h.subscriptions[idKey(m.id)] = m
	h.mu.Unlock()
	for _, owner := range h.members() {
		if needsServers {
			go func() { _, _ = h.use(context.Background(), owner) }() // one that is down gets it when it comes up
		} else if c := owner.current.Load(); c != nil {
			h.sendSubscriptions(c)
		}
	}
}

func (h *hub) unsubscribe(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.subscriptions, key)
}

func (h *hub) isSubscribed(key string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.subscriptions[key] != nil
}

func (h *hub) openSubscriptions() []*message {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.subscriptions))
}

func (h *hub) sendSubscriptions(c *connection) {
	for _, m := range h.openSubscriptions() {
		if c.subscribed.claim(idKey(m.id), true) {
			c.forward(m.id, m.line, func(*message) {})
		}
	}
}

// announce tells the client that a list has changed: that of tools, prompts or resources.
func (h *hub) announce(feature string) {
	method := "notifications/" + feature + "/list_changed"
	subscriptions := h.openSubscriptions()
	if subscriptions == nil {
		h.out.send(notificationLine(method, nil))
	}
	for _, m := range subscriptions {
		if string(valueAt(m.params.Get("notifications"), feature+"ListChanged")) == "true" {
			h.out.send(notificationLine(method, about(m)))
		}
	}
}

// setLogLevel takes a logging/setLevel.
func (h *hub) setLogLevel(m *message) {
	h.logLevel.Store(&m.params)
	for _, owner := range h.members() {
		if c := owner.current.Load(); c != nil {
			h.greet(c)
			h.sendLogLevel(c)
		}
	}
	h.out.send(resultLine(m.id, mergedResult(m.params, nil).JSON()))
}

// sendLogLevel passes on the client's level, if it has set one and the server logs. Nobody waits for the answer.
func (h *hub) sendLogLevel(c *connection) {
	params, hello := h.logLevel.Load(), c.hello.Load()
	if params != nil && (hello == nil || valueAt(hello.Get("capabilities"), "logging") != nil) {
		c.send(ownRequest("logging/setLevel", *params).line)
	}
}
