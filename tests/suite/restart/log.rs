//! A log that cannot be written does not stop the server.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, pipe};
use std::process::Stdio;

use serde_json::json;

use super::server::{lasting, started};
use crate::console::rig::{Rig, eventually};
use crate::run::site::http;

/// It has its ports from an earlier start, since its log will not give them.
fn logging_to(log: impl Into<Stdio>) -> Rig {
    let mut rig = started(lasting(&[]));
    rig.api.server.kill();
    rig.api.server.restart_with_log(log.into());
    let url = format!("http://{}/readyz", rig.address());
    eventually("the server to start", || http().get(&url).call().ok());
    rig
}

#[test]
fn a_full_disk_or_a_reader_that_has_gone_costs_only_the_log() {
    let logs =
        [Stdio::from(File::options().write(true).open("/dev/full").unwrap()), pipe().unwrap().1.into()];
    for log in logs {
        let mut rig = logging_to(log);
        rig.run(json!({}));
        assert!(rig.api.server.terminate().success());
    }
}

#[test]
fn a_reader_that_stops_reading_holds_nothing_up_and_is_told_what_it_missed() {
    let (reader, writer) = pipe().unwrap();
    let mut rig = logging_to(writer);
    // Each line of the log names the user, and a pipe holds 64 KiB.
    let user = "u".repeat(250);
    (0..300).for_each(|_| drop(rig.submit(&user, "default", 1024)));

    let mut reader = BufReader::new(reader);
    reader.read_exact(&mut [0; 32 << 10]).unwrap();
    assert!(rig.api.server.terminate().success());
    assert!(reader.lines().any(|line| line.unwrap().ends_with("lines of the log could not be written")));
}
