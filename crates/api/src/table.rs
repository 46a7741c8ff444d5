//! A table for a terminal.

use console::{measure_text_width, style};
use tabular::Row;

/// The cells must be safe to print already.
pub struct Table(tabular::Table);

impl Table {
    /// A title that starts with `>` is over figures.
    pub fn new(titles: &[impl AsRef<str>]) -> Self {
        let titles = titles.iter().map(AsRef::as_ref);
        let layout = titles.clone().map(|title| if title.starts_with('>') { "{:>}" } else { "{:<}" });
        let mut table = Self(tabular::Table::new(&Vec::from_iter(layout).join("  ")));
        table.row(Vec::from_iter(
            titles.map(|it| style(it.strip_prefix('>').unwrap_or(it)).bold().to_string()),
        ));
        table
    }

    pub fn row(&mut self, cells: impl Into<Vec<String>>) {
        let add = |row: Row, cell: &String| row.with_custom_width_cell(cell, measure_text_width(cell));
        self.0.add_row(cells.into().iter().fold(Row::new(), add));
    }

    pub fn lines(&self) -> String {
        self.0.to_string().lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }
}
