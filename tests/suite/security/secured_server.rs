//! A server with ACLs on and a file of tokens.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::console::rig::{QUEUES, Reply, Rig, capacity_xml};
use crate::life::client::site;
use crate::support::Server;

pub const ACLS: [(&str, &str); 2] = [("yarn.acl.enable", "true"), ("yarn.admin.acl", "boss")];

pub fn token(holder: &str) -> String {
    format!("secret-of-{holder}-0123456789")
}

pub fn write_secret(server: &Server, name: &str, text: &str) {
    server.write(name, text);
    fs::set_permissions(server.folder().join(name), Permissions::from_mode(0o600)).unwrap();
}

pub fn write_tokens(server: &Server, holders: &[&str]) {
    let lines: String = holders.iter().map(|holder| format!("{holder}  {}\r\n", token(holder))).collect();
    write_secret(server, "tokens", &format!("\u{feff}# 同事\r\n{lines}"));
}

pub fn unstarted(settings: &[(&str, &str)]) -> Server {
    let own = [("heddle.http.tokens-file", "tokens"), ("yarn.node-labels.enabled", "true")];
    let queues = [("root.acl_administer_queue", " "), ("root.acl_submit_applications", "ann,eve")];
    let server = Server::new(&[
        ("yarn-site.xml", &site(&[&ACLS, &own, settings].concat())),
        ("capacity-scheduler.xml", &capacity_xml(&[&QUEUES[..], &queues].concat())),
    ]);
    write_tokens(&server, &["ann", "eve", "boss", "livy", "node:n1"]);
    server.lasting()
}

pub struct SecuredServer(pub Rig);

impl SecuredServer {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        Self(crate::restart::server::started(unstarted(settings)))
    }

    pub fn send(&self, token: &str, method: &str, path: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.0.send(method, path, &[("authorization", &format!("Bearer {token}"))], &body)
    }

    /// A call of the JSON API.
    pub fn post(&self, token: &str, path: &str, body: Value) -> Reply {
        self.send(token, "POST", &format!("/heddle/v1/{path}"), body)
    }
}
