//! The readers' own source files, built without the rest of the service, so that nothing has to be made public.
#![allow(dead_code, private_interfaces, unused_imports)]

#[path = "../../src"]
mod product {
    pub mod calendar;
    pub mod conventions;
    pub mod memory;
    pub mod name;
    pub mod sampling;
    pub mod time;
    pub mod tray;

    pub mod config {
        mod redaction;
        mod scores;
        mod settings;
        mod sources;

        pub use self::redaction::*;
        pub use self::scores::*;
        pub use self::settings::*;
        pub use self::sources::*;
    }

    pub mod otlp {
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
}

pub use product::otlp::tests::checks;
use product::*;
