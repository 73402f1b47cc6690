//go:build unix

package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// collector decodes OTLP over HTTP. A signal's data has the same encoding as its request for export.
type collector struct {
	t   *testing.T
	url string

	mu          sync.Mutex
	logs, spans entries
}

func newCollector(t *testing.T) *collector {
	c := &collector{t: t}
	listening := httptest.NewServer(c)
	t.Cleanup(listening.Close)
	c.url = listening.URL
	return c
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	var logs logspb.LogsData
	var traces tracepb.TracesData
	into := map[string]proto.Message{"/v1/logs": &logs, "/v1/traces": &traces}[r.URL.Path]
	if into == nil || proto.Unmarshal(body, into) != nil || strings.Contains(string(body), private) {
		c.t.Errorf("%s got %q", r.URL.Path, body)
	}
	for _, resource := range logs.GetResourceLogs() {
		for _, record := range resource.GetScopeLogs()[0].GetLogRecords() {
			entry := entryOf(resource.GetResource().GetAttributes(), record.GetAttributes())
			entry["msg"], entry["level"] = record.GetBody().GetStringValue(), record.GetSeverityText()
			entry["trace"], entry["span"] = fmt.Sprintf("%x", record.GetTraceId()), fmt.Sprintf("%x", record.GetSpanId())
			c.logs = append(c.logs, entry)
		}
	}
	for _, resource := range traces.GetResourceSpans() {
		for _, span := range resource.GetScopeSpans()[0].GetSpans() {
			entry := entryOf(resource.GetResource().GetAttributes(), span.GetAttributes())
			entry["name"], entry["kind"], entry["status"] = span.GetName(), span.GetKind().String(), span.GetStatus().GetCode().String()
			entry["trace"], entry["span"] = fmt.Sprintf("%x", span.GetTraceId()), fmt.Sprintf("%x", span.GetSpanId())
			c.spans = append(c.spans, entry)
		}
	}
}

func entryOf(resource, own []*commonpb.KeyValue) map[string]string {
	entry := map[string]string{}
	for _, pair := range append(own, resource...) {
		entry[pair.GetKey()] = pair.GetValue().GetStringValue()
		if number := pair.GetValue().GetIntValue(); number != 0 {
			entry[pair.GetKey()] = fmt.Sprint(number)
		}
	}
	return entry
}

// take returns what has come since it was last called.
func (c *collector) take() (logs, spans entries) {
	c.mu.Lock()
	defer c.mu.Unlock()
	logs, spans = c.logs, c.spans
	c.logs, c.spans = nil, nil
	return logs, spans
}

// await waits for some log records and spans, and takes them.
func (c *collector) await(logCount, spanCount int) (logs, spans entries) {
	c.t.Helper()
	testkit.Eventually(c.t, "the collector to get logs and spans", func() bool {
		moreLogs, moreSpans := c.take()
		logs, spans = append(logs, moreLogs...), append(spans, moreSpans...)
		return len(logs) >= logCount && len(spans) >= spanCount
	})
	return logs, spans
}

func (c *collector) variables(more ...string) []string {
	return append(more, "OTEL_EXPORTER_OTLP_ENDPOINT="+c.url, "OTEL_BSP_SCHEDULE_DELAY=20", "OTEL_BLRP_SCHEDULE_DELAY=20")
}

func TestServeExportsLogsAndConventionalSpans(t *testing.T) {
	t.Parallel()
	const trace = "0af7651916cd43dd8448eb211c80319c"
	c := newCollector(t)
	s := newSite(t, loggedPolicy, "tools.json", payTools)
	agent := s.token("--agent bot --user ann")
	s.env = c.variables()
	r := s.serve("--", "file-server", "tools.json")
	r.post(agent, "/v1/events", `{"id":"c1",`+goodCall[1:], "Traceparent", "00-"+trace+"-b7ad6b7169203331-01")
	r.event(agent, `{"tool":"made_up"}`)
	r.event("", goodCall)
	r.post(agent, "/mcp", mcpBadCall, "Accept", "application/json, text/event-stream",
		"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "pay")

	logs, spans := c.await(5, 4) // the listing of tools is an event too
	const call = "service.name=tollbar gen_ai.operation.name=execute_tool gen_ai.agent.name=bot tollbar.record=* "
	spans.expect(t,
		call+"name=execute_tool+pay kind=SPAN_KIND_INTERNAL gen_ai.tool.name=pay gen_ai.tool.call.id=c1 "+
			"tollbar.decision=allow status=STATUS_CODE_UNSET error.type= trace="+trace,
		call+"name=execute_tool error.type=tool_not_allowlisted status=STATUS_CODE_ERROR",
		call+"name=tools/call+pay kind=SPAN_KIND_SERVER mcp.method.name=tools/call jsonrpc.request.id=7 "+
			"mcp.protocol.version=2026-07-28 network.transport=tcp error.type=tool_error tollbar.rule=known-payee")
	hasParts(t, fmt.Sprint(spans), "!ann", "!made_up")
	logs.expect(t, denied+"front=mcp agent=bot user=ann service.name=tollbar", "msg=refused level=WARN status=401",
		"msg=decision decision=allow trace="+trace+" span="+spans.matching("trace=" + trace)[0]["span"])
	hasParts(t, r.said(), "!msg=decision")
}

func TestOtherCommandsExportOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	s := newSite(t, loggedPolicy, "tools.json", payTools)
	hookEvent := fmt.Sprintf(geminiCall, badArguments)
	s.env = c.variables()
	s.pipe(badCall, "check")
	s.pipe(hookEvent, "hook", "gemini-cli")
	s.env = c.variables("TOLLBAR_LOG_FORMAT=json")
	s.pipe(hookEvent, "hook", "gemini-cli") // a project's file may have set these variables
	s.env = c.variables("OTEL_LOGS_EXPORTER=none", "OTEL_TRACES_EXPORTER=none")
	s.pipe(badCall, "check", "--log-format", "json")
	if logs, spans := c.take(); logs != nil || spans != nil {
		t.Fatalf("it sent %v and %v", logs, spans)
	}

	s.env = c.variables()
	s.pipe(mcpBadCall+"\n", "mcp", "--log-format", "json", "--", "file-server", "tools.json")
	logs, spans := c.await(2, 2)
	logs.expect(t, denied+"front=mcp")
	spans.expect(t, "name=tools/call+pay network.transport=pipe")
	testkit.Eventually(t, "a hook's export", func() bool { // on a busy machine, a hook may give up first
		s.pipe(hookEvent, "hook", "gemini-cli", "--log-format", "json")
		logs, _ := c.take()
		return len(logs.matching(denied+"front=hook")) > 0
	})
}

func TestADeadCollectorStopsNoDecisionAndIsReported(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]http.HandlerFunc{
		"silent": func(_ http.ResponseWriter, r *http.Request) {
			io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
		"broken": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			dead := httptest.NewServer(answer)
			defer dead.Close()
			s := newSite(t, loggedPolicy)
			s.env = []string{"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=" + dead.URL + "/v1/logs?key=" + private}
			out, text := s.pipe(fmt.Sprintf(geminiCall, goodArguments), "hook", "gemini-cli", "--log-format", "json")
			log := parseLog(t, text)
			log.expect(t, "decision=allow")
			if out != "{}\n" || len(log.matching("level=WARN msg=telemetry+was+not+exported cause=*")) == 0 {
				t.Errorf("it answered %q, and logged:\n%s", out, text)
			}
		})
	}
}
