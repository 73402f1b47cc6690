package server

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/contrib/bridges/otelslog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/tollbar/tollbar/internal/logging"
)

// This file sends spans and the decision log to an OpenTelemetry collector. Each has a bounded queue that drops what
// does not fit, so a collector cannot hold up a decision.

// scope names this program to OpenTelemetry.
const scope = "tollbar"

// HasCollector reports whether OpenTelemetry's variables say where to send spans or logs.
func HasCollector() bool { return isExported("TRACES") || isExported("LOGS") }

// isExported reports whether a signal has an endpoint, and has not been turned off.
func isExported(signal string) bool {
	endpoint := os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") + os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT")
	return endpoint != "" && os.Getenv("OTEL_"+signal+"_EXPORTER") != "none"
}

// ReportExports has OpenTelemetry tell a log of exports that fail, and of log lines that it drops. That setting
// belongs to the process.
func ReportExports(log *slog.Logger) {
	warn := func(cause string) { log.Warn("telemetry was not exported", "cause", logging.ShortURLs(cause)) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { warn(err.Error()) }))
	const warnings = 1 // the verbosity at which OpenTelemetry warns
	otel.SetLogger(funcr.New(func(_, text string) { warn(text) }, funcr.Options{Verbosity: warnings}))
}

// startExports starts an exporter for each signal that has an endpoint.
func (t *Telemetry) startExports(ctx context.Context) error {
	if !HasCollector() {
		return nil
	}
	name := attribute.String("service.name", scope)
	us, err := resource.New(ctx, resource.WithAttributes(name), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err) // the attributes that could be read are kept
	}
	if isExported("TRACES") {
		exporter, err := otlptracehttp.New(ctx)
		if err != nil {
			return err
		}
		t.traces = sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(us))
	}
	if isExported("LOGS") {
		exporter, err := otlploghttp.New(ctx)
		if err != nil {
			return err
		}
		batches := sdklog.NewBatchProcessor(exporter)
		t.logs = sdklog.NewLoggerProvider(sdklog.WithProcessor(batches), sdklog.WithResource(us))
	}
	return nil
}

// StartLog starts the decision log, which goes to the handlers and to the collector. It returns nil if there is
// neither. Call it before the first event.
func (t *Telemetry) StartLog(front string, handlers ...slog.Handler) *logging.Log {
	if t.logs != nil {
		handlers = append(handlers, otelslog.NewHandler(scope, otelslog.WithLoggerProvider(t.logs)))
	}
	t.log = logging.New(front, handlers...)
	return t.log
}

// Close sends the last spans and log lines, and gives up after patience.
func (t *Telemetry) Close(patience time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if t.logs != nil {
		err = t.logs.Shutdown(ctx)
	}
	if t.traces != nil {
		err = errors.Join(err, t.traces.Shutdown(ctx))
	}
	return err
}
