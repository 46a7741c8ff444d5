//! What a node needs to start an ApplicationMaster.

use heddle_actors::cluster::{AppRecord, Launch};
use heddle_api::links::proxy_base;
use heddle_security::passes::ATTEMPT_TOKEN_VARIABLE;
use heddle_wire::{Malformed, messages as pb};

/// What was submitted, with the AM's tokens and the variables that the ResourceManager owes it.
pub fn launch_context(
    launch: &Launch,
    app: &AppRecord,
    (token, json_token): (pb::Token, String),
) -> Result<pb::ContainerLaunchContext, Malformed> {
    let variable = |key: &str, value: &str| pb::StringStringMap { key: key.into(), value: value.into() };
    let mut spec = heddle_convert::put_launch(launch)?;
    if launch.context.is_empty() {
        spec.environment.push(variable(ATTEMPT_TOKEN_VARIABLE, &json_token));
    }
    for (key, value) in [
        ("APPLICATION_WEB_PROXY_BASE", proxy_base(app.id)),
        ("APP_SUBMIT_TIME_ENV", app.details.submitted.to_string()),
    ] {
        spec.environment.retain(|entry| entry.key != key);
        spec.environment.push(variable(key, &value));
    }
    let mut credentials = spec.credentials()?;
    credentials.add_token(token);
    spec.tokens = Some(credentials.write());
    Ok(spec)
}
