//! Trying a change before making it: plans, traces and replays.

mod plan;
mod reading;
mod replay;
mod trace;
mod tune;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::run::site::outcome;
use crate::support::heddle;

/// Runs `heddle simulate` in the repository's root. It gives the output, or the message of a refusal.
fn simulate(file: &Path, options: &[&str]) -> Result<String, String> {
    let mut command = heddle();
    let (status, out, errors) =
        outcome(command.current_dir(env!("CARGO_MANIFEST_DIR")).arg("simulate").arg(file).args(options));
    assert!([0, 1].contains(&status), "{status}: {errors}");
    if status == 0 { Ok(out) } else { Err(errors) }
}

fn simulate_text(text: impl AsRef<[u8]>, options: &[&str]) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("workload"), text).unwrap();
    let json = simulate(&folder.path().join("workload"), &[options, &["--json"]].concat())?;
    Ok(serde_json::from_str(&json).unwrap())
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}
