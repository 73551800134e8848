//! The readers' own source files, built without the rest of the service, so that nothing has to be made public.
#![allow(dead_code, unused_imports)]

#[path = "../../src/calendar.rs"]
mod calendar;
#[path = "../../src/config/settings.rs"]
mod config;
#[path = "../../src/conventions/mod.rs"]
mod conventions;
#[path = "../../src/memory.rs"]
mod memory;
#[path = "../../src/name.rs"]
mod name;
#[path = "../../src/sampling/mod.rs"]
mod sampling;
#[path = "../../src/time.rs"]
mod time;
#[path = "../../src/tray.rs"]
mod tray;

#[path = "../../src/otlp"]
mod otlp {
    pub mod attributes;
    mod embedded;
    pub mod had;
    pub mod json;
    pub mod keys;
    mod marks;
    pub mod origin;
    pub mod scan;
    pub mod shape;
    mod span;
    mod value;
    pub mod wire;
    pub mod write;

    pub mod tests {
        pub mod checks;
        mod reference;
    }
}

pub use otlp::tests::checks;
