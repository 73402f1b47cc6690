package mcp

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func TestTheTimeLimitOfAList(t *testing.T) {
	for delay, want := range map[time.Duration]string{time.Minute - 1: `"one"`, time.Minute + 1: `"error"`} {
		synctest.Test(t, func(t *testing.T) {
			s := newScene(t, "tools: {one: {}}")
			s.client.say(request("1", "tools/list", `{}`))
			id := strictjson.Skim([]byte(s.server.hears("tools/list"))).ID()
			time.Sleep(delay)
			s.server.say(response(string(id), page("one", "")))
			s.client.hears(want)
		})
	}
}

func TestTheLimitOfAnIdleSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const idle = 30 * time.Minute
		config := Config{Gate: newScene(t, "").gate.Gate, Log: slog.New(slog.DiscardHandler)}
		config.who = &requester{stored: new(stored)}
		server := new(virtualServer).start(func(*message) {}, func() {})
		s := newSession(&Endpoint{Service: &web.Service{Idle: idle}}, sessionKey{id: "s"}, server, config)
		close(s.ready)
		s.holders, s.used = 0, time.Now()
		ended := inBackground(s.run)
		time.Sleep(idle)
		synctest.Wait()
		if s.ctx.Err() != nil {
			t.Error("it ended within the limit")
		}
		time.Sleep(idle / 4) // until it is next looked at
		synctest.Wait()
		if s.ctx.Err() == nil {
			t.Error("it outlasted the limit")
		}
		s.stop()
		<-ended
	})
}
