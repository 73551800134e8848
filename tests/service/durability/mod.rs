//! What `storage` keeps across a restart or a crash.
