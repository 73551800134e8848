//! Tests that drive the engine on a made-up clock.
