// Sends RECORDS traces of three spans through the stock Node SDK, configured by the
// standard OTEL_* variables, and prints each span's id. Warnings go to stderr.
import { context, diag, DiagConsoleLogger, DiagLogLevel, trace } from "@opentelemetry/api";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

diag.setLogger(new DiagConsoleLogger(), DiagLogLevel.WARN);

const packages = {
  grpc: "@opentelemetry/exporter-trace-otlp-grpc",
  "http/protobuf": "@opentelemetry/exporter-trace-otlp-proto",
  "http/json": "@opentelemetry/exporter-trace-otlp-http",
};
const { OTLPTraceExporter } = await import(packages[process.env.OTEL_EXPORTER_OTLP_PROTOCOL]);
const provider = new NodeTracerProvider({
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
const tracer = provider.getTracer("sdk-test");

function end(span) {
  span.end();
  console.log(span.spanContext().traceId, span.spanContext().spanId);
}

const attributes = {
  "gen_ai.operation.name": "chat",
  "gen_ai.input.messages": "Is the café open? ☕",
  "gen_ai.usage.input_tokens": 12,
  "gen_ai.request.temperature": 0.2,
};
for (let sent = 0; sent < Number(process.env.RECORDS); sent++) {
  const root = tracer.startSpan("answer");
  const inRoot = trace.setSpan(context.active(), root);
  end(tracer.startSpan("retrieve", {}, inRoot));
  end(tracer.startSpan("chat", { attributes }, inRoot));
  end(root);
}
await provider.shutdown();
