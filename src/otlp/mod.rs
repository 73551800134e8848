//! The OTLP wire format.
