//! What Hadoop offers only over RPC, for the command line.

use actix_web::HttpResponse;
use heddle_actors::cluster::Departure;

use crate::config::ConfChange;
use crate::http::call::{Call, Reply};
use crate::http::fault::Fault;
use crate::service::RefreshError;

impl From<RefreshError> for Fault {
    fn from(error: RefreshError) -> Self {
        match error {
            RefreshError::Invalid(report) => report.into(),
            RefreshError::Cluster(error) => error.into(),
        }
    }
}

fn done() -> Reply {
    Ok(HttpResponse::NoContent().finish())
}

/// Reads the scheduler's files again.
///
/// A refused refresh changes nothing, and its message lists every error.
#[utoipa::path(post, path = "/heddle/v1/admin/refresh-queues", responses((status = NO_CONTENT, description = "It is in force.")))]
pub async fn refresh_queues(call: &Call) -> Reply {
    call.admin().await?;
    call.service.refresh_queues().await?;
    done()
}

/// The settings that were changed through `scheduler-conf`, and differ from the files as last read.
#[utoipa::path(get, path = "/heddle/v1/admin/conf-changes", responses((status = OK, body = Vec<ConfChange>)))]
pub async fn conf_changes(call: &Call) -> Reply {
    call.admin().await?;
    call.json(|service| service.loaded().conf_changes.clone()).await
}

/// Drops every change made through `scheduler-conf`, and reads the files again.
#[utoipa::path(post, path = "/heddle/v1/admin/drop-conf-changes", responses((status = NO_CONTENT, description = "The files are in force.")))]
pub async fn drop_conf_changes(call: &Call) -> Reply {
    call.admin().await?;
    call.service.turn_to_refresh().await.refresh(Vec::new()).await?;
    done()
}

/// Reads the include and exclude lists again.
#[utoipa::path(post, path = "/heddle/v1/admin/refresh-nodes", responses((status = NO_CONTENT, description = "They are in force.")), params(
    ("graceful" = Option<bool>, Query, description = "Let excluded nodes finish their work."),
    ("timeout" = Option<u32>, Query, description = "For how many seconds, in place of the configured time."),
))]
pub async fn refresh_nodes(call: &Call) -> Reply {
    call.admin().await?;
    let timeout = call.query.number::<u32>("timeout")?.map(|seconds| u64::from(seconds) * 1000);
    let graceful = timeout.is_some() || call.query.flag("graceful")?;
    call.service.refresh_nodes(if graceful { Departure::Graceful(timeout) } else { Departure::Now }).await?;
    done()
}

/// Forgets which groups each user is in.
#[utoipa::path(post, path = "/heddle/v1/admin/refresh-groups", responses((status = NO_CONTENT, description = "They will be looked up afresh.")))]
pub async fn refresh_groups(call: &Call) -> Reply {
    call.admin().await?;
    call.service.forget_groups();
    done()
}

/// Fails an attempt. Its application tries again if it has attempts left.
#[utoipa::path(post, path = "/heddle/v1/admin/attempts/{attempt}/fail", params(("attempt" = String, Path)),
    responses((status = NO_CONTENT, description = "It has failed.")))]
pub async fn fail_attempt(call: &Call) -> Reply {
    call.cluster().fail_attempt(call.id("attempt")?, &call.caller().await?).await?;
    done()
}
