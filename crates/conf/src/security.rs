//! Protections that Heddle does not provide. Asking for one is an error, so none is ever silently missing.

use crate::reader::ConfReader;
use crate::report::{problem, quoted};
use crate::values::class_name;

/// A key, the one value with which nothing is asked for, and what any other value asks for.
const PROTECTIONS: [(&str, &str, &str); 9] = [
    ("hadoop.security.authentication", "simple", "Kerberos or any other strong authentication"),
    ("hadoop.security.authorization", "false", "service-level authorization (hadoop-policy.xml)"),
    ("hadoop.security.instrumentation.requires.admin", "false", "metrics for administrators only"),
    ("hadoop.security.saslproperties.resolver.class", "SaslPropertiesResolver", "RPC protection by client"),
    ("hadoop.http.authentication.type", "simple", "authentication of HTTP requests"),
    ("hadoop.http.authentication.simple.anonymous.allowed", "true", "the refusal of anonymous HTTP requests"),
    ("hadoop.ssl.enabled", "false", "HTTPS by this key (yarn.http.policy turns it on)"),
    ("yarn.authorization-provider", "ConfiguredYarnAuthorizer", "authorization plug-ins"),
    ("yarn.resourcemanager.application-https.policy", "NONE", "certificates for ApplicationMasters"),
];

/// Hadoop's own filters, which protect nothing under simple authentication.
const HARMLESS_FILTERS: [&str; 7] = [
    "StaticUserWebFilter",
    "AuthenticationFilterInitializer",
    "ProxyUserAuthenticationFilterInitializer",
    "RMAuthenticationFilterInitializer",
    "TimelineAuthenticationFilterInitializer",
    "HttpCrossOriginFilterInitializer",
    "AmFilterInitializer",
];

pub(super) fn refuse_missing_protections(reader: &ConfReader) {
    let refuse = |key, value: &str, what, plain| {
        let message = format!("{} asks for {what}, which Heddle does not provide.", quoted(value));
        let fix = format!("Set it to {plain} only if this cluster may run without that protection.");
        reader.error(key, problem(message, fix));
    };
    for (key, plain, what) in PROTECTIONS {
        if let Some(value) = reader.word(key).filter(|value| !class_name(value).eq_ignore_ascii_case(plain)) {
            refuse(key, &value, what, plain);
        }
    }

    // A list offers the client a choice, and is honoured only if it offers what Heddle speaks.
    let key = "hadoop.rpc.protection";
    let levels = reader.list(key);
    if let Some(stronger) = levels.iter().find(|level| !level.eq_ignore_ascii_case("authentication")) {
        if levels.iter().any(|level| level.eq_ignore_ascii_case("authentication")) {
            reader.warn(key, problem("Heddle offers only authentication.", "Remove the other levels."));
        } else {
            refuse(key, stronger, "signed or encrypted RPC", "authentication");
        }
    }

    let key = "hadoop.http.filter.initializers";
    for filter in reader.list(key).iter().filter(|filter| !HARMLESS_FILTERS.contains(&class_name(filter))) {
        refuse(
            key,
            filter,
            "a Java filter on HTTP requests",
            "org.apache.hadoop.http.lib.StaticUserWebFilter",
        );
    }
}
