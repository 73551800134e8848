apiVersion: v2
name: evalsieve
description: An OpenTelemetry tail sampler for online LLM evaluation
type: application
version: 0.1.0
appVersion: 0.1.0
# The image has no shell, so the pause before a drain is a preStop sleep, which 1.30 turned on.
kubeVersion: ">=1.30.0-0"
keywords: [opentelemetry, otlp, sampling, llm, evaluation]
