//! Where exported requests go: one attempt at one request.
