package server

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0" // the last that has the GenAI and MCP names
	"go.opentelemetry.io/otel/trace"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/logging"
)

// joinTrace returns a request's context, in the trace that its headers name.
func (t *Telemetry) joinTrace(r *http.Request) context.Context {
	if t.traces == nil && t.log == nil {
		return r.Context()
	}
	return propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
}

// trace exports the span of a decision, and returns a context that has it. With no exporter, that has the caller's
// span. The tool is its label, so that spans have few names.
func (t *Telemetry) trace(
	ctx context.Context, e *event.Event, d *event.Decision, tool string, start time.Time,
) context.Context {
	// MCP's own field is nearer to the call than the header of its transport.
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": e.Traceparent})
	if t.traces == nil {
		return ctx
	}
	name, kind, attributes := operationOf(e, tool)
	attributes = append(attributes,
		semconv.GenAIToolName(tool), semconv.GenAIAgentName(e.Caller.Agent),
		attribute.String("tollbar.decision", string(d.Verdict)), attribute.String("tollbar.reason", string(d.Reason)),
		attribute.String("tollbar.rule", d.Rule), attribute.Int64("tollbar.record", d.Record))
	ctx, span := t.traces.Tracer(scope).Start(ctx, name, trace.WithTimestamp(start), trace.WithSpanKind(kind))
	for _, a := range attributes {
		if a.Value.Type() != attribute.STRING || a.Value.AsString() != "" {
			span.SetAttributes(a)
		}
	}
	if d.Verdict == event.Deny {
		span.SetAttributes(semconv.ErrorTypeKey.String(errorType(e, d)))
		span.SetStatus(codes.Error, string(d.Reason))
	}
	span.End()
	return ctx
}

// operationOf returns the name, the kind and the attributes that OpenTelemetry's conventions give an event's span.
// They cover tool calls and MCP's requests. Any other event is named by its type.
func operationOf(e *event.Event, tool string) (name string, kind trace.SpanKind, attributes []attribute.KeyValue) {
	target := ""
	if e.Type == event.Call {
		attributes = append(attributes, semconv.GenAIOperationNameExecuteTool)
		if tool != otherTool {
			target = tool
		}
	}
	request := e.Host.MCP
	switch {
	case request != nil && request.Method != "":
		attributes = append(attributes, semconv.McpMethodNameKey.String(request.Method),
			semconv.JSONRPCRequestID(idText(request.ID)), semconv.McpProtocolVersion(logging.Masked(request.Version)))
		attributes = append(attributes, transportOf(request)...)
		return strings.TrimSpace(request.Method + " " + target), trace.SpanKindServer, attributes
	case e.Type == event.Call:
		attributes = append(attributes, semconv.GenAIToolCallID(idText(e.ID)))
		return strings.TrimSpace("execute_tool " + target), trace.SpanKindInternal, attributes
	}
	return "tollbar " + logging.Masked(string(e.Type)), trace.SpanKindInternal, nil
}

func transportOf(request *event.MCPRequest) []attribute.KeyValue {
	if request.OverHTTP {
		return []attribute.KeyValue{semconv.NetworkTransportTCP, semconv.NetworkProtocolName("http")}
	}
	return []attribute.KeyValue{semconv.NetworkTransportPipe}
}

// errorType returns the `error.type` of a denial. Over MCP a denied call is a result with `isError`, which the
// conventions call a tool error.
func errorType(e *event.Event, d *event.Decision) string {
	if e.Type == event.Call && e.Host.MCP != nil {
		return "tool_error"
	}
	return string(d.Reason)
}

// idText returns an id, which is a JSON string or number, as text.
func idText(id json.RawMessage) string { return logging.Masked(strings.Trim(string(id), `"`)) }
