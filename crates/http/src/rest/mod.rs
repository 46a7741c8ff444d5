//! Hadoop's ResourceManager API, under `/ws/v1/cluster`.

mod app_changes;
mod apps;
mod attempts;
mod body;
mod capacity;
mod cluster;
mod conf;
mod doc;
mod labels;
mod nodes;
mod scheduler;
mod submit;
mod tokens;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse};
use body::Body;
pub use cluster::Info;
use doc::{Doc, Format, Root, fields};
use heddle_service::Service;

use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::routes::{REST, Routes, table};

pub const PREFIX: &str = "/ws/v1/cluster";

pub static ROUTES: Routes = Routes {
    name: REST,
    refuse,
    table: table![
        GET "" => cluster::info,
        GET "/info" => cluster::info,
        GET "/userinfo" => cluster::user_info,
        GET "/metrics" => cluster::metrics,
        GET "/scheduler" => scheduler::tree,
        GET "/scheduler-overview" => scheduler::overview,
        GET "/queues/{queue}/access" => scheduler::access,
        GET "/scheduler-conf" => conf::show,
        PUT "/scheduler-conf" => conf::change,
        POST "/scheduler-conf/validate" => conf::validate,
        GET "/appstatistics" => apps::statistics,
        GET "/apps" => apps::list,
        POST "/apps" => submit::submit,
        POST "/apps/new-application" => submit::new_application,
        GET "/apps/{app}" => apps::one,
        GET "/apps/{app}/state" => app_changes::state,
        PUT "/apps/{app}/state" => app_changes::set_state,
        GET "/apps/{app}/queue" => app_changes::queue,
        PUT "/apps/{app}/queue" => app_changes::set_queue,
        GET "/apps/{app}/priority" => app_changes::priority,
        PUT "/apps/{app}/priority" => app_changes::set_priority,
        GET "/apps/{app}/timeouts" => app_changes::timeouts,
        GET "/apps/{app}/timeouts/{type}" => app_changes::timeout,
        PUT "/apps/{app}/timeout" => app_changes::set_timeout,
        GET "/apps/{app}/appattempts" => attempts::list,
        GET "/apps/{app}/appattempts/{attempt}" => attempts::one,
        GET "/apps/{app}/appattempts/{attempt}/containers" => attempts::containers,
        GET "/apps/{app}/appattempts/{attempt}/containers/{container}" => attempts::container,
        POST "/containers/{container}/signal/{command}" => attempts::signal,
        POST "/delegation-token" => tokens::issue,
        DELETE "/delegation-token" => tokens::cancel,
        POST "/delegation-token/expiration" => tokens::renew,
        GET "/nodes" => nodes::list,
        GET "/nodes/{node}" => nodes::one,
        POST "/nodes/{node}/resource" => nodes::resize,
        GET "/nodes/{node}/get-labels" => labels::of_node,
        POST "/nodes/{node}/replace-labels" => labels::replace_on_node,
        GET "/get-node-labels" => labels::declared,
        GET "/get-rm-node-labels" => labels::partitions,
        GET "/get-node-to-labels" => labels::by_node,
        GET "/label-mappings" => labels::by_label,
        POST "/add-node-labels" => labels::add,
        POST "/remove-node-labels" => labels::remove,
        POST "/replace-node-to-labels" => labels::replace,
    ],
};

/// Hadoop's error body.
pub fn refuse(request: &HttpRequest, fault: &Fault) -> HttpResponse {
    let (package, class) = match fault.status {
        StatusCode::NOT_FOUND => ("org.apache.hadoop.yarn.webapp", "NotFoundException"),
        StatusCode::FORBIDDEN => ("org.apache.hadoop.yarn.webapp", "ForbiddenException"),
        StatusCode::UNAUTHORIZED => ("org.apache.hadoop.security.authorize", "AuthorizationException"),
        status if status.is_client_error() => ("org.apache.hadoop.yarn.webapp", "BadRequestException"),
        _ => ("org.apache.hadoop.yarn.exceptions", "YarnRuntimeException"),
    };
    let format = Format::accepted_by(request);
    let mut doc = Doc::new(format, Root::Wrapped("RemoteException"), None);
    fields!(doc; "exception" => class, "message" => fault.message, "javaClassName" => format!("{package}.{class}"));
    HttpResponse::build(fault.status).content_type(format.content_type()).body(doc.finish())
}

impl Call {
    fn doc(&self, root: Root) -> Doc {
        Doc::new(Format::accepted_by(&self.request), root, Some(self.cluster().config()))
    }

    fn ok(&self) -> actix_web::HttpResponseBuilder {
        let mut response = HttpResponse::Ok();
        response.content_type(Format::accepted_by(&self.request).content_type());
        response
    }

    fn answer(&self, root: Root, fill: impl FnOnce(&mut Doc)) -> Reply {
        let mut doc = self.doc(root);
        fill(&mut doc);
        Ok(self.ok().body(doc.finish()))
    }

    /// For a reply that grows with the cluster.
    async fn answer_at_length(
        &self,
        root: Root,
        fill: impl FnOnce(&mut Doc, &Service) + Send + 'static,
    ) -> Reply {
        let mut doc = self.doc(root);
        let written = self.service.render(move |service| {
            fill(&mut doc, service);
            doc.finish()
        });
        Ok(self.ok().body(written.await?))
    }

    fn answer_with_list<T: 'static>(
        &self,
        (root, name): (Root, &'static str),
        items: Vec<T>,
        fill: impl Fn(&mut Doc, &Service, &T) + 'static,
    ) -> Reply {
        let count = items.len();
        self.answer_in_pieces(root, items.into_iter().enumerate(), move |doc, service, (position, item)| {
            doc.enter_item(name, position);
            fill(doc, service, &item);
            doc.leave(name);
            if position + 1 == count {
                doc.end_list(count);
            }
        })
    }

    /// Writes only as fast as the client reads, so it costs one piece of memory however long the reply is.
    fn answer_in_pieces<T>(
        &self,
        root: Root,
        mut steps: impl Iterator<Item = T> + 'static,
        write: impl Fn(&mut Doc, &Service, T) + 'static,
    ) -> Reply {
        const PIECE_BYTES: usize = 32 << 10;
        let (service, mut open) = (self.service.clone(), Some(self.doc(root)));
        let pieces = std::iter::from_fn(move || {
            let doc = open.as_mut()?;
            for step in steps.by_ref() {
                write(doc, &service, step);
                if doc.buffered().len() >= PIECE_BYTES {
                    return Some(doc.take());
                }
            }
            open.take().map(Doc::finish)
        });
        Ok(self.ok().streaming(futures_util::stream::unfold(pieces, |mut pieces| async {
            // Heartbeats share this thread.
            tokio::task::yield_now().await;
            Some((Ok::<_, std::convert::Infallible>(pieces.next()?.into()), pieces))
        })))
    }

    fn fields(&self, root: &str) -> Result<Body, Fault> {
        Body::parse(&self.body, root)
    }
}

fn done() -> Reply {
    Ok(HttpResponse::Ok().finish())
}
