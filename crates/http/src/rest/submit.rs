//! Submission. The body is restated as the RPC message, so that both edges read it alike.

use actix_web::HttpResponse;
use actix_web::http::header::LOCATION;
use heddle_convert::{Wired, read_submission};
use heddle_policy::AppId;
use heddle_service::audit;
use heddle_wire::delegation::decode_base64;
use heddle_wire::messages as pb;
use percent_encoding::percent_decode_str;

use super::body::Body;
use super::doc::{Root, fields};
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::query::choose;

pub async fn new_application(call: &Call) -> Reply {
    call.takes_submissions()?;
    call.answer(Root::Bare("NewApplication"), |doc| {
        fields!(doc;
            "application-id" => call.cluster().new_app_id(),
            "maximum-resource-capability" => call.cluster().view().max_allocation,
        );
    })
}

pub async fn submit(call: &Call) -> Reply {
    call.takes_submissions()?;
    let context = read_context(&call.fields("application-submission-context")?)?;
    let user = call.user().await?;
    let submission = read_submission(context, user.who().clone(), &call.service.types)?;
    call.subject.set(audit::app_to_queue(submission.id, &submission.queue));
    let app = call.service.submit(&user, submission).await?;
    let site = call.request.connection_info().clone();
    let location = format!("{}://{}{}/apps/{}", site.scheme(), site.host(), super::PREFIX, app.id);
    Ok(HttpResponse::Accepted().insert_header((LOCATION, location)).finish())
}

fn read_context(body: &Body) -> Result<pb::ApplicationSubmissionContext, Fault> {
    if body.text("reservation-id").is_some() {
        return Err(Fault::bad_request("Advance reservations are not served: leave reservation-id out"));
    }
    let text = |name| body.text(name).unwrap_or_default().to_owned();
    Ok(pb::ApplicationSubmissionContext {
        application_id: body.required::<AppId>("application-id")?.to_wire(),
        application_name: text("application-name"),
        application_type: text("application-type"),
        queue: text("queue").trim().to_owned(),
        priority: body.value("priority")?.map(|priority| pb::Priority { priority }),
        cancel_tokens_when_complete: body.flag("cancel-tokens-when-complete")?.unwrap_or(true),
        unmanaged_am: body.flag("unmanaged-AM")?.unwrap_or(false),
        max_app_attempts: body.value::<u16>("max-app-attempts")?.unwrap_or(1).into(),
        keep_containers_across_application_attempts: body
            .flag("keep-containers-across-application-attempts")?
            .unwrap_or(false),
        attempt_failures_validity_interval: body.value("attempt-failures-validity-interval")?.unwrap_or(-1),
        application_tags: body.texts("application-tags", "tag").map(String::from).collect(),
        node_label_expression: body.text("app-node-label-expression").map(String::from),
        resource: body.get("resource").map(read_resource).transpose()?,
        am_container_resource_request: read_am_ask(body)?.into_iter().collect(),
        am_container_spec: body.get("am-container-spec").map(read_launch).transpose()?.unwrap_or_default(),
        log_aggregation_context: body.get("log-aggregation-context").map(read_log_policy),
        ..Default::default()
    })
}

/// Only an AM with a label of its own needs more than a size.
fn read_am_ask(body: &Body) -> Result<Option<pb::ResourceRequest>, Fault> {
    let (Some(label), Some(size)) = (body.text("am-container-node-label-expression"), body.get("resource"))
    else {
        return Ok(None);
    };
    Ok(Some(pb::ResourceRequest {
        resource_name: heddle_policy::request::ANY.into(),
        capability: read_resource(size)?,
        relax_locality: true,
        node_label_expression: Some(label.into()),
        ..Default::default()
    }))
}

/// Hadoop's `ResourceInfo`.
pub fn read_resource(body: &Body) -> Result<pb::Resource, Fault> {
    let listed =
        body.all("resourceInformations").flat_map(|list| list.all("resourceInformation")).map(|kind| {
            let units = kind.text("units").unwrap_or_default().trim().to_owned();
            Ok(pb::ResourceInformation {
                key: kind.required("name")?,
                value: kind.required("value")?,
                units,
                ..Default::default()
            })
        });
    Ok(pb::Resource {
        memory: body.required("memory")?,
        virtual_cores: body.value("vCores")?.unwrap_or(1),
        resource_value_map: listed.collect::<Result<_, Fault>>()?,
    })
}

fn read_log_policy(body: &Body) -> pb::LogAggregationContext {
    let text = |name| body.text(name).map(String::from);
    pb::LogAggregationContext {
        include_pattern: text("log-include-pattern"),
        exclude_pattern: text("log-exclude-pattern"),
        rolled_logs_include_pattern: text("rolled-log-include-pattern"),
        rolled_logs_exclude_pattern: text("rolled-log-exclude-pattern"),
        log_aggregation_policy_class_name: text("log-aggregation-policy-class-name"),
        log_aggregation_policy_parameters: text("log-aggregation-policy-parameters"),
    }
}

/// Each entry of the map `name`, read by `each`.
fn read_map<T>(
    body: &Body,
    name: &str,
    each: impl Fn(String, &Body) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    body.entries(name)?.into_iter().map(|(key, value)| each(key.to_owned(), value)).collect()
}

fn read_launch(body: &Body) -> Result<pb::ContainerLaunchContext, Fault> {
    Ok(pb::ContainerLaunchContext {
        command: body.texts("commands", "command").map(String::from).collect(),
        environment: read_map(body, "environment", |key, value| {
            Ok(pb::StringStringMap { key, value: value.own_text().into() })
        })?,
        service_data: read_map(body, "service-data", |key, value| {
            Ok(pb::StringBytesMap { value: read_base64(&key, value)?, key })
        })?,
        local_resources: read_map(body, "local-resources", |key, value| {
            Ok(pb::StringLocalResourceMap { key, value: read_file(value)? })
        })?,
        application_acls: read_map(body, "application-acls", |key, value| {
            let access = match choose("application-acls key", &key, &["VIEW_APP", "MODIFY_APP"])? {
                "VIEW_APP" => pb::ApplicationAccessType::ViewApp,
                _ => pb::ApplicationAccessType::ModifyApp,
            };
            Ok(pb::ApplicationAclMap { access_type: access.into(), acl: value.own_text().into() })
        })?,
        tokens: body
            .get("credentials")
            .map(read_credentials)
            .transpose()?
            .map(|credentials| credentials.write()),
        ..Default::default()
    })
}

fn read_base64(key: &str, value: &Body) -> Result<Vec<u8>, Fault> {
    decode_base64(value.own_text())
        .map_err(|cause| Fault::bad_request(format!("The value of {key} is not base64: {cause}")))
}

fn read_credentials(body: &Body) -> Result<pb::Credentials, Fault> {
    let tokens = read_map(body, "tokens", |alias, value| {
        let token = pb::Token::read_writable(&read_base64(&alias, value)?);
        let token = token
            .map_err(|cause| Fault::bad_request(format!("The token {alias} cannot be read: {cause}")))?;
        Ok(pb::CredentialsKv { alias, token: Some(token), secret: None })
    })?;
    let secrets = read_map(body, "secrets", |alias, value| {
        Ok(pb::CredentialsKv { secret: Some(read_base64(&alias, value)?), alias, token: None })
    })?;
    Ok(pb::Credentials { tokens, secrets })
}

fn read_file(body: &Body) -> Result<pb::LocalResource, Fault> {
    // The messages number their choices from 1, in these orders.
    let numbered = |name, known: [&str; 3]| {
        let choice = choose(name, &body.required::<String>(name)?, &known)?;
        Ok::<_, Fault>(
            known.into_iter().zip(1..).find_map(|(name, number)| (name == choice).then_some(number)),
        )
    };
    let url: url::Url = body.required("resource")?;
    let decoded = |part: &str| {
        Some(percent_decode_str(part).decode_utf8_lossy().into_owned()).filter(|part| !part.is_empty())
    };
    Ok(pb::LocalResource {
        resource: Some(pb::Url {
            scheme: Some(url.scheme().into()),
            host: url.host_str().and_then(decoded),
            port: Some(url.port().map_or(-1, i32::from)),
            file: decoded(url.path()),
            user_info: decoded(url.username()),
        }),
        r#type: numbered("type", ["ARCHIVE", "FILE", "PATTERN"])?,
        visibility: numbered("visibility", ["PUBLIC", "PRIVATE", "APPLICATION"])?,
        size: body.value("size")?.unwrap_or(0),
        timestamp: body.value("timestamp")?.unwrap_or(0),
        pattern: body.text("pattern").map(String::from),
        ..Default::default()
    })
}
