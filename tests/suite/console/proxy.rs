//! An application's tracking URL leads to its own page.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use super::rig::{Rig, assert_has};

/// An AM's web server that answers two requests: with a redirect, and with the head of the request.
fn am_page() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let redirect = format!("302 Found\r\nlocation: http://{address}/jobs/");
    thread::spawn(move || {
        for (mut stream, status) in
            listener.incoming().flatten().zip([&*redirect, "200 OK\r\ncontent-type: text/html"])
        {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let body = head.join("\n");
            write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    address
}

fn running(rig: &Rig, page: impl Fn(&str) -> String) -> (String, String) {
    let accepted = rig.api.post("submissions", json!({}));
    let [app, attempt] = ["app", "attempt"].map(|name| accepted[name].as_str().unwrap().to_owned());
    rig.api.post(&format!("attempts/{attempt}/register"), json!({"trackingUrl": page(&app)}));
    (app, attempt)
}

#[test]
fn a_running_apps_page_is_fetched_and_an_ended_ones_is_pointed_to() {
    let rig = Rig::start();
    let (app, attempt) = running(&rig, |_| am_page());
    let base = format!("/proxy/{app}");
    assert_eq!(
        rig.rest(&format!("apps/{app}"))["app"]["trackingUrl"],
        format!("http://{}{base}/", rig.address())
    );
    let location =
        |path: &str| rig.send("GET", path, &[], "").headers["location"].to_str().unwrap().to_owned();

    assert_eq!(location(&base), format!("{base}/"));
    assert_eq!(location(&format!("{base}/")), format!("{base}/jobs/"));
    let page = rig.send("GET", &format!("{base}/jobs/a%20b?id=1"), &[("authorization", "secret")], "");
    assert_has(&page.text, &["GET /jobs/a%20b?id=1 HTTP/1.1", "proxy-user="]);
    assert!(!page.text.contains("secret"));
    assert_has(
        page.headers["content-security-policy"].to_str().unwrap(),
        &[&format!("connect-src {}{base}/", rig.address())],
    );

    rig.api.post(
        &format!("attempts/{attempt}/finish"),
        json!({"status": "SUCCEEDED", "trackingUrl": "history.example:18080/app"}),
    );
    assert_eq!(location(&format!("{base}/")), "http://history.example:18080/app");
}

#[test]
fn an_app_without_a_usable_page_gets_a_clear_answer() {
    let rig = Rig::start();
    let waiting = rig.submit("ann", "default", 1024);
    assert_eq!(
        rig.send("GET", &format!("/proxy/{waiting}/"), &[], "").headers["location"],
        format!("/cluster/app/{waiting}")
    );
    assert_eq!(rig.send("GET", "/proxy/application_1_1/", &[], "").status, 404);

    let (looping, _) = running(&rig, |app| format!("{}/proxy/{app}/", rig.address()));
    assert_eq!(rig.send("GET", &format!("/proxy/{looping}/"), &[], "").status, 508);
}
