//! YAML in, validated settings out.

mod settings;

pub use settings::*;
