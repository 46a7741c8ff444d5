//! Large replies are compressed for the clients that accept it.

use std::io::Read;

use flate2::read::GzDecoder;

use super::rig::Rig;
use crate::run::site::http;

/// Whether the reply was compressed, and its text.
fn get(rig: &Rig, path: &str, accepted: &str) -> (bool, String) {
    let request = http().get(format!("http://{}{path}", rig.address())).header("accept-encoding", accepted);
    let (head, mut body) = request.call().unwrap().into_parts();
    let (bytes, mut text) = (body.read_to_vec().unwrap(), String::new());
    let is_compressed = head.headers.get("content-encoding").inspect(|it| assert_eq!(*it, "gzip")).is_some();
    let mut reader: Box<dyn Read> =
        if is_compressed { Box::new(GzDecoder::new(&bytes[..])) } else { Box::new(&bytes[..]) };
    reader.read_to_string(&mut text).unwrap();
    (is_compressed, text)
}

#[test]
fn a_scrape_and_a_listing_are_compressed_only_for_a_client_that_accepts_gzip() {
    let rig = Rig::start();
    let (is_compressed, metrics) = get(&rig, "/metrics", "br, gzip");
    assert!(is_compressed && metrics.contains("heddle_leader 1"));

    let path = "/ws/v1/cluster/scheduler";
    assert_eq!(get(&rig, path, "gzip"), (true, rig.text(path)));
    for accepted in ["identity", "gzip;q=0", "br", "?"] {
        assert_eq!(get(&rig, path, accepted), (false, rig.text(path)), "{accepted}");
    }
    assert_eq!(get(&rig, "/healthz", "gzip"), (false, "ok\n".into()));
}
