//! What start-up says about ports that other machines can reach.

use heddle_conf::Loaded;
use heddle_conf::web::{TOKENS_FILE, TRUST_USER_NAME};

pub fn warnings(Loaded { server, scheduler, .. }: &Loaded) -> Vec<String> {
    let mut warnings = Vec::new();
    let rpc_ports = [
        ("client", &server.client_address, "be any user, and run commands on the nodes"),
        ("tracker", &server.tracker_address, "be a node, and obtain the keys that sign container tokens"),
        ("admin", &server.admin_address, "be an administrator"),
    ];
    let (uses_kerberos, takes_tickets) =
        (server.security.kerberos.is_some(), server.security.takes_tickets());
    for (name, address, power) in
        rpc_ports.into_iter().filter(|(_, address, _)| !address.is_on_loopback() && !uses_kerberos)
    {
        warnings.push(format!(
            "The {name} RPC port listens on {}, and takes names on trust: whoever reaches it can {power}. \
             Turn Kerberos on, or keep it behind a firewall (docs/security.md).",
            address.bind_host
        ));
    }

    if server.ha.as_ref().is_some_and(|ha| ha.zookeeper.is_readable_by_anyone()) {
        warnings.push(
            "Whoever reaches ZooKeeper can read the keys that sign tokens. Set hadoop.zk.auth to \
             digest:USER:PASSWORD on every server, and leave world out of hadoop.zk.acl."
                .to_owned(),
        );
    }

    let (web, on_loopback) = (&server.web, server.web_is_on_loopback());
    let has_tokens = web.tokens_file.is_some();
    if !on_loopback && web.trusts_names() {
        warnings.push(format!(
            "The web port listens beyond loopback, and {TRUST_USER_NAME} is true: whoever reaches it can be \
             any user, and run commands on the nodes."
        ));
    }
    if on_loopback && web.trusts_names() {
        warnings.push(format!(
            "{TRUST_USER_NAME} is true: any account on this machine can be any user, and run commands on the nodes."
        ));
    }
    if !has_tokens && !takes_tickets && !web.trusts_names() && !web.is_open(on_loopback) {
        warnings.push(format!(
            "The web port refuses every write, since nobody has a token. Set {TOKENS_FILE}, or set \
             {TRUST_USER_NAME} to true for Hadoop's trust in user.name."
        ));
    }
    if has_tokens && !server.web_address.tls && !server.web_address.is_on_loopback() {
        warnings
            .push("Tokens may cross the network in clear. Set yarn.http.policy to HTTPS_ONLY.".to_owned());
    }
    if has_tokens && (!scheduler.acls_enabled || scheduler.admin_acl.everybody) {
        warnings.push(
            "Any user's token can change any application, and reading needs none. \
             Set yarn.acl.enable and yarn.admin.acl."
                .to_owned(),
        );
    }
    if takes_tickets && !server.web_address.tls && !server.web_address.is_on_loopback() {
        warnings.push(
            "Login cookies may cross the network in clear. Set yarn.http.policy to HTTPS_ONLY.".to_owned(),
        );
    }
    if takes_tickets && (!scheduler.acls_enabled || scheduler.admin_acl.everybody) {
        warnings.push(
            "Whoever has a ticket can change any application, and read its logs. Set yarn.acl.enable and yarn.admin.acl.".to_owned(),
        );
    }
    warnings
}
