//! The status page's files, which are built into the program.

use http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use http::{HeaderValue, StatusCode};

use crate::server::{Response, reply};

const HTML: &str = "text/html; charset=utf-8";

/// Only this origin's files, and nothing inline. Trusted types make the browser refuse any text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// They name each other by relative paths, so the page works behind a proxy's prefix.
const FILES: &[(&str, &str)] = &[
    ("/", include_str!("page/index.html")),
    ("/page/base.css", include_str!("page/base.css")),
    ("/page/chart.css", include_str!("page/chart.css")),
    ("/page/panels.css", include_str!("page/panels.css")),
    ("/page/quality.css", include_str!("page/quality.css")),
    ("/page/chart.js", include_str!("page/chart.js")),
    ("/page/day.js", include_str!("page/day.js")),
    ("/page/decisions.js", include_str!("page/decisions.js")),
    ("/page/dom.js", include_str!("page/dom.js")),
    ("/page/explain.js", include_str!("page/explain.js")),
    ("/page/format.js", include_str!("page/format.js")),
    ("/page/health.js", include_str!("page/health.js")),
    ("/page/history.js", include_str!("page/history.js")),
    ("/page/main.js", include_str!("page/main.js")),
    ("/page/quality.js", include_str!("page/quality.js")),
    ("/page/recent.js", include_str!("page/recent.js")),
    ("/page/service.js", include_str!("page/service.js")),
    ("/page/summary.js", include_str!("page/summary.js")),
    ("/page/trend.js", include_str!("page/trend.js")),
    ("/page/view.js", include_str!("page/view.js")),
    ("/page/welcome.js", include_str!("page/welcome.js")),
    ("/page/icon.svg", include_str!("page/icon.svg")),
];

pub fn serve(path: &str) -> Option<Response> {
    let (_, body) = FILES.iter().find(|(known, _)| *known == path)?;
    let content_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => HTML,
    };
    Some(guarded(reply(StatusCode::OK, content_type, *body)))
}

/// What a browser shows when its user cancels the login.
pub fn login() -> Response {
    guarded(reply(StatusCode::UNAUTHORIZED, HTML, include_str!("login.html")))
}

fn guarded(mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response
}
