//! `evalsieve demo`.
