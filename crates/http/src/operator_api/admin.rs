//! What Hadoop offers only over RPC, for the command line.

use actix_web::HttpResponse;
use heddle_actors::cluster::DecommissionType;
use heddle_api::model::ConfChange;

use crate::call::{Call, Reply};

fn done() -> Reply {
    Ok(HttpResponse::NoContent().finish())
}

/// Reads the scheduler's files again.
///
/// A refused refresh changes nothing, and its message lists every error.
#[utoipa::path(post, path = "/heddle/v1/admin/refresh-queues", responses((status = NO_CONTENT, description = "It is in force.")))]
pub async fn refresh_queues(call: &Call) -> Reply {
    call.service.refresh_queues(&call.admin().await?).await?;
    done()
}

/// The settings that were changed through `scheduler-conf`, and differ from the files as last read.
#[utoipa::path(get, path = "/heddle/v1/admin/conf-changes", responses((status = OK, body = Vec<ConfChange>)))]
pub async fn conf_changes(call: &Call) -> Reply {
    let changes = call.service.scheduler_conf_changes(&call.admin().await?).into_iter();
    let put = |heddle_conf::ConfChange { key, value, in_files }| ConfChange { key, value, in_files };
    call.json(move |_| Vec::from_iter(changes.map(put))).await
}

/// Drops every change made through `scheduler-conf`, and reads the files again.
#[utoipa::path(post, path = "/heddle/v1/admin/drop-conf-changes", responses((status = NO_CONTENT, description = "The files are in force.")))]
pub async fn drop_conf_changes(call: &Call) -> Reply {
    call.service.drop_scheduler_conf_changes(&call.admin().await?).await?;
    done()
}

/// Reads the include and exclude lists again.
#[utoipa::path(post, path = "/heddle/v1/admin/refresh-nodes", responses((status = NO_CONTENT, description = "They are in force.")), params(
    ("graceful" = Option<bool>, Query, description = "Let excluded nodes finish their work."),
    ("timeout" = Option<u32>, Query, description = "For how many seconds, in place of the configured time."),
))]
pub async fn refresh_nodes(call: &Call) -> Reply {
    let admin = call.admin().await?;
    let timeout = call.query.number::<u32>("timeout")?.map(|seconds| u64::from(seconds) * 1000);
    let graceful = timeout.is_some() || call.query.flag("graceful")?;
    call.service
        .refresh_nodes(
            &admin,
            if graceful { DecommissionType::Graceful(timeout) } else { DecommissionType::Now },
        )
        .await?;
    done()
}

/// Forgets which groups each user is in.
#[utoipa::path(post, path = "/heddle/v1/admin/refresh-groups", responses((status = NO_CONTENT, description = "They will be looked up afresh.")))]
pub async fn refresh_groups(call: &Call) -> Reply {
    call.service.forget_groups(&call.admin().await?);
    done()
}

/// Fails an attempt. Its application tries again if it has attempts left.
#[utoipa::path(post, path = "/heddle/v1/admin/attempts/{attempt}/fail", params(("attempt" = String, Path)),
    responses((status = NO_CONTENT, description = "It has failed.")))]
pub async fn fail_attempt(call: &Call) -> Reply {
    call.service.fail_attempt(&call.user().await?, call.id("attempt")?).await?;
    done()
}
