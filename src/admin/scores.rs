//! `GET /v1/scores`.

use crate::engine::Historian;
use crate::quality::{BadQuery, Query};
use crate::time::Moment;

/// About the bytes of a row of JSON.
const ROW_BYTES: usize = 256;

pub async fn answer(historian: &Historian, query: &str, now: Moment) -> Result<Vec<u8>, BadQuery> {
    let parameters = Vec::from_iter(url::form_urlencoded::parse(query.as_bytes()));
    let parameters = parameters.iter().map(|(key, value)| (&**key, &**value));
    let query = historian.with(|quality| Query::parse(parameters, quality.config(), quality.zone(), now.wall.0))?;
    let (mut body, mut count, room) = (br#"{"scores":["#.to_vec(), 0, historian.room_to_answer());
    for rows in historian.rows(&query, now) {
        for row in &rows {
            body.extend(if count > 0 { &b","[..] } else { &[] });
            serde_json::to_writer(&mut body, row).expect("a row is plain JSON");
            count += 1;
        }
        if count * ROW_BYTES > room {
            return Err(BadQuery::TooLarge(room / ROW_BYTES));
        }
        tokio::task::yield_now().await;
    }
    body.extend(b"]}");
    Ok(body)
}
