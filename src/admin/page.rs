//! The status page's files, which are built into the program.

use crate::server::Response;

pub fn serve(_path: &str) -> Option<Response> {
    None
}
