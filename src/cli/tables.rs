//! Tables for a terminal.

use comfy_table::{CellAlignment, Table, presets};

use super::printable;

/// One long name must not push every other column off the screen.
const LONGEST_NAME: usize = 48;

pub fn app_name(app: &str) -> String {
    if app.is_empty() { "(no app)".into() } else { name(app) }
}

pub fn name(text: &str) -> String {
    match text.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// Nothing if there are no rows. `numbers` are the columns that line up on the right.
pub fn table(header: &[&str], numbers: std::ops::Range<usize>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(header).add_rows(rows);
    for (place, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if numbers.contains(&place) { CellAlignment::Right } else { CellAlignment::Left });
    }
    if table.is_empty() { String::new() } else { table.trim_fmt() }
}
