//! The sampling controller.

pub(crate) mod config;
pub(crate) mod draw;
pub(crate) mod money;
pub(crate) mod rules;

pub use config::{SamplingConfig, SamplingConfigBuilder, SamplingConfigError};
