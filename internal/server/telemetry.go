package server

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/logging"
)

// maxToolLabels bounds the series, since a model can make up any number of names.
const maxToolLabels = 500

// otherTool is the label of every other name.
const otherTool = "(other)"

// Telemetry counts, traces and logs decisions. It never gives out an argument or a message, and only the log has users.
type Telemetry struct {
	registry  *prometheus.Registry
	decisions *prometheus.CounterVec
	durations *prometheus.HistogramVec
	refusals  *prometheus.CounterVec
	shed      *prometheus.CounterVec
	reloads   *prometheus.CounterVec
	traces    *sdktrace.TracerProvider // nil unless an endpoint is set
	logs      *sdklog.LoggerProvider   // likewise
	log       *logging.Log             // nil unless something takes it

	mu    sync.Mutex
	tools map[string]bool
}

// NewTelemetry sets up the metrics. It also exports spans and logs, if OpenTelemetry's variables name an endpoint.
func NewTelemetry(ctx context.Context) (*Telemetry, error) {
	t := &Telemetry{registry: prometheus.NewRegistry(), tools: map[string]bool{}}
	t.registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(t.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	t.decisions = counter("tollbar_decisions_total", "Events that were answered.", "type", "tool", "decision",
		"reason", "rule")
	t.refusals = counter("tollbar_http_refusals_total", "Requests that were turned away before any decision.",
		"route", "status")
	t.shed = counter("tollbar_shed_total", "Requests that were refused for lack of room.", "resource")
	t.reloads = counter("tollbar_policy_reloads_total", "Attempts to load a changed policy.", "outcome")
	t.durations = promauto.With(t.registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "tollbar_decision_seconds", Help: "Time to decide and record an event.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 3, 11),
	}, []string{"type"})
	return t, t.startExports(ctx)
}

// Observe starts timing an event, and returns the function that counts, traces and logs its decision.
func (t *Telemetry) Observe(ctx context.Context, e *event.Event) func(*event.Decision) {
	start := time.Now()
	return func(d *event.Decision) {
		tool, took := t.toolLabel(d), time.Since(start)
		t.decisions.WithLabelValues(string(e.Type), tool, string(d.Verdict), string(d.Reason), d.Rule).Inc()
		t.durations.WithLabelValues(string(e.Type)).Observe(took.Seconds())
		if t.traces == nil && t.log == nil {
			return
		}
		traced := t.trace(ctx, e, d, tool, start)
		var ids []slog.Attr
		if span := trace.SpanContextFromContext(traced); span.IsValid() {
			ids = append(ids, slog.String("trace_id", span.TraceID().String()))
		}
		t.log.Decision(traced, e, d, took, ids...)
	}
}

// CountDrops adds the metric of the lines that a log has lost.
func (t *Telemetry) CountDrops(q *logging.Queue) {
	options := prometheus.CounterOpts{
		Name: "tollbar_log_lines_dropped_total", Help: "Log lines that nothing read in time.",
	}
	promauto.With(t.registry).NewCounterFunc(options, func() float64 { return float64(q.Dropped()) })
}

func (t *Telemetry) toolLabel(d *event.Decision) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.ToolAllowed && len(t.tools) < maxToolLabels {
		t.tools[d.Tool] = true
	}
	if d.Tool != "" && !t.tools[d.Tool] {
		return otherTool
	}
	return d.Tool
}

func (t *Telemetry) gauge(name, help string, value func() float64) {
	promauto.With(t.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
}

// watchLoad adds the gauges of what requests hold.
func (t *Telemetry) watchLoad(l *load) {
	t.gauge("tollbar_requests_open", "HTTP requests that are being answered.", func() float64 {
		return float64(l.requests.Load())
	})
	t.gauge("tollbar_requests_queued", "Requests that wait for their token's share.", func() float64 {
		return float64(l.pool.Usage().Queued)
	})
	t.gauge("tollbar_buffer_bytes", "Bodies and answers that are held.", func() float64 {
		return float64(l.pool.Usage().Buffers)
	})
	t.gauge("tollbar_working_bytes", "Working memory that is reserved.", func() float64 {
		return float64(l.pool.Usage().Working)
	})
	t.gauge("tollbar_shedding",
		"1 if a request has just been refused for lack of room, and 2 if the server is overloaded.", func() float64 {
			switch {
			case l.shedding.isOverloaded():
				return 2
			case l.shedding.isShedding():
				return 1
			}
			return 0
		})
}

func (t *Telemetry) metrics(w http.ResponseWriter, r *web.Request) error {
	promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r.Request)
	return nil
}
