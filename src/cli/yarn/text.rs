//! Lays out text for a terminal. Whatever users wrote passes through [`plain`] first.

use std::fmt::Display;

use console::{Style, truncate_str};
pub use heddle_api::table::Table;
use heddle_api::text::plain;

pub const NOT_KNOWN: &str = "N/A";

/// Text of several lines. Each after the first is indented, so none can pass for a field.
pub fn paragraph(text: &str, indent: &str) -> String {
    text.lines()
        .map(|line| plain(&line.replace('\t', "    ")))
        .collect::<Vec<_>>()
        .join(&format!("\n{indent}"))
}

/// One line of a listing as Hadoop prints it: right-aligned columns, with tabs between.
pub fn columns<const N: usize>(widths: [usize; N], cells: [&dyn Display; N]) -> String {
    let cells =
        widths.iter().zip(cells).map(|(&width, cell)| format!("{:>width$}", plain(&cell.to_string())));
    cells.collect::<Vec<_>>().join("\t") + "\n"
}

/// The `name : value` lines of one of Hadoop's reports.
pub fn report(fields: &[(&str, &dyn Display)]) -> String {
    let line = |&(name, value): &(&str, &dyn Display)| match name {
        "Diagnostics" | "Health-Report" => format!("\t{name} : {}\n", paragraph(&value.to_string(), "\t\t")),
        _ => format!("\t{name} : {}\n", plain(&value.to_string())),
    };
    fields.iter().map(line).collect()
}

/// A user's text, cut to fit a column.
pub fn clipped(text: &str, width: usize) -> String {
    truncate_str(&plain(text), width, "…").into_owned()
}

/// `used` against `share`, on a bar that ends at `maximum`. It reads the same without colour.
pub fn bar(used: i64, share: i64, maximum: i64) -> String {
    const WIDTH: usize = 24;
    let cells = |amount: i64| {
        (amount as f64 / maximum.max(used).max(1) as f64 * WIDTH as f64).ceil().min(WIDTH as f64) as usize
    };
    let (within, held, promised) = (cells(used.min(share)), cells(used), cells(used.max(share)));
    let borrowed = if used >= maximum { Style::new().red() } else { Style::new().yellow() };
    let parts = [
        (Style::new().green(), "█", within),
        (borrowed, "▓", held - within),
        (Style::new().green().dim(), "░", promised - held),
        (Style::new().dim(), "·", WIDTH - promised),
    ];
    parts.into_iter().map(|(style, mark, count)| style.apply_to(mark.repeat(count)).to_string()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_shows_use_against_guarantee_and_maximum() {
        let drawn = |used, share, maximum| console::strip_ansi_codes(&bar(used, share, maximum)).into_owned();
        assert_eq!(drawn(1, 2, 4), "██████░░░░░░············");
        assert_eq!(drawn(3, 2, 4), "████████████▓▓▓▓▓▓······");
        assert_eq!(drawn(0, 0, 0), "························");
    }

    #[test]
    fn diagnostics_cannot_forge_a_field() {
        let forged = report(&[("Diagnostics", &"x\n\tState : FINISHED\u{1b}[2J")]);
        assert_eq!(forged, "\tDiagnostics : x\n\t\t    State : FINISHED\\u{1b}[2J\n");
    }
}
