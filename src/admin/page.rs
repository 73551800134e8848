//! The status page's files, which are built into the program.

use http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use http::{HeaderValue, StatusCode};

use crate::server::{Response, reply};

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Only this origin's files, and nothing inline. Trusted types make the browser refuse any text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// They name each other by relative paths, so the page works behind a proxy's prefix.
const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("page/index.html")),
    ("/page/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/page/base.css", CSS, include_str!("page/base.css")),
    ("/page/panels.css", CSS, include_str!("page/panels.css")),
    ("/page/main.js", SCRIPT, include_str!("page/main.js")),
    ("/page/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/page/day.js", SCRIPT, include_str!("page/day.js")),
    ("/page/decisions.js", SCRIPT, include_str!("page/decisions.js")),
    ("/page/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/page/explain.js", SCRIPT, include_str!("page/explain.js")),
    ("/page/format.js", SCRIPT, include_str!("page/format.js")),
    ("/page/health.js", SCRIPT, include_str!("page/health.js")),
    ("/page/scores.js", SCRIPT, include_str!("page/scores.js")),
    ("/page/service.js", SCRIPT, include_str!("page/service.js")),
    ("/page/summary.js", SCRIPT, include_str!("page/summary.js")),
];

pub fn serve(path: &str) -> Option<Response> {
    let (_, content_type, body) = FILES.iter().find(|(known, ..)| *known == path)?;
    let mut response = reply(StatusCode::OK, content_type, *body);
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    Some(response)
}
