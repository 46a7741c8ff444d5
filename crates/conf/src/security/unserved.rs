//! Protections that Heddle does not provide. Asking for one is an error, so none is ever silently missing.

use crate::hadoop_keys::{KEY_STORES, record};
use crate::reader::ConfReader;
use crate::report::{problem, quoted};
use crate::values::class_name;
use crate::web::{self, HttpPolicy};

/// A feature, and for each of its keys the one value with which nothing is asked for, and what any other asks for.
type Protection = (&'static str, &'static [(&'static str, &'static str, &'static str)]);

const PROTECTIONS: [Protection; 4] = [
    (
        RPC_PROTECTION,
        &[(
            "hadoop.security.saslproperties.resolver.class",
            "SaslPropertiesResolver",
            "RPC protection by client",
        )],
    ),
    (
        HTTP_AUTHENTICATION,
        &[("hadoop.security.instrumentation.requires.admin", "false", "metrics for administrators only")],
    ),
    (
        KEY_STORES,
        &[
            (
                "hadoop.ssl.keystores.factory.class",
                "FileBasedKeyStoresFactory",
                "key stores from a Java class",
            ),
            ("hadoop.ssl.enabled", "false", "HTTPS by this key (yarn.http.policy turns it on)"),
            ("yarn.resourcemanager.application-https.policy", "NONE", "certificates for ApplicationMasters"),
        ],
    ),
    (
        "Authorization plug-ins",
        &[
            ("yarn.authorization-provider", "ConfiguredYarnAuthorizer", "authorization plug-ins"),
            (
                "hadoop.security.impersonation.provider.class",
                "DefaultImpersonationProvider",
                "a Java class that decides who may act for whom",
            ),
        ],
    ),
];

const RPC_PROTECTION: &str = "RPC protection by client";
pub(super) const HTTP_AUTHENTICATION: &str = "Other HTTP authentication";

/// Hadoop's own filters, whose work Heddle does itself, or which protect nothing.
const HARMLESS_FILTERS: [&str; 7] = [
    "StaticUserWebFilter",
    "AuthenticationFilterInitializer",
    "ProxyUserAuthenticationFilterInitializer",
    "RMAuthenticationFilterInitializer",
    "TimelineAuthenticationFilterInitializer",
    "HttpCrossOriginFilterInitializer",
    "AmFilterInitializer",
];

pub(super) fn refuse(reader: &ConfReader, feature: &str, key: &str, value: &str, what: &str, plain: &str) {
    let message = format!("{} asks for {what}, which Heddle does not provide.", quoted(value));
    let fix = format!("Set it to {plain} only if this cluster may run without that protection.");
    reader.error(key, problem(message, fix));
    record(reader, feature, key);
}

pub fn refuse_missing_protections(reader: &ConfReader) {
    for (feature, settings) in PROTECTIONS {
        for (key, plain, what) in settings {
            if let Some(value) =
                reader.word(key).filter(|value| !class_name(value).eq_ignore_ascii_case(plain))
            {
                refuse(reader, feature, key, &value, what, plain);
            }
        }
    }

    let key = "hadoop.ssl.require.client.cert";
    if web::policy(reader) != HttpPolicy::HttpOnly && reader.flag(key, false) {
        refuse(reader, KEY_STORES, key, "true", "certificates from HTTPS clients", "false");
    }

    let key = "hadoop.http.filter.initializers";
    for filter in reader.list(key).iter().filter(|filter| !HARMLESS_FILTERS.contains(&class_name(filter))) {
        refuse(
            reader,
            HTTP_AUTHENTICATION,
            key,
            filter,
            "a Java filter on HTTP requests",
            "org.apache.hadoop.http.lib.StaticUserWebFilter",
        );
    }
}
