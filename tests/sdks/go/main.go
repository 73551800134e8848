// Sends RECORDS traces of three spans through the stock Go SDK, configured by the
// standard OTEL_* variables, and prints each span's id. Warnings go to stderr.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc" {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

func end(span trace.Span) {
	span.End()
	fmt.Println(span.SpanContext().TraceID(), span.SpanContext().SpanID())
}

func main() {
	records, err := strconv.Atoi(os.Getenv("RECORDS"))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	exporter, err := newExporter(ctx)
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	tracer := provider.Tracer("sdk-test")
	for range records {
		inRoot, root := tracer.Start(ctx, "answer")
		_, retrieve := tracer.Start(inRoot, "retrieve")
		end(retrieve)
		_, chat := tracer.Start(inRoot, "chat", trace.WithAttributes(
			attribute.String("gen_ai.operation.name", "chat"),
			attribute.String("gen_ai.input.messages", "Is the café open? ☕"),
			attribute.Int("gen_ai.usage.input_tokens", 12),
			attribute.Float64("gen_ai.request.temperature", 0.2),
		))
		end(chat)
		end(root)
	}
	if err := provider.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
}
