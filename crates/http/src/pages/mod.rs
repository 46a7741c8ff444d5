//! The web page. The server draws every view, and a small script fetches it again to keep it fresh.

mod app;
mod apps;
mod charts;
mod failure;
mod frame;
mod labels;
mod logs;
mod nodes;
mod overview;
mod parts;
mod scheduler;
mod session;
mod usage;

use actix_web::HttpResponse;

use crate::call::{Call, Reply};
use crate::routes::{PAGES, Routes, table};
use crate::{links, proxy};

pub static ROUTES: Routes = Routes {
    name: PAGES,
    refuse: frame::refuse,
    table: table![
        GET "/" => home,
        GET "/cluster" => overview::show,
        GET "/cluster/cluster" => home,
        GET "/cluster/scheduler" => scheduler::show,
        GET "/cluster/apps" => apps::show,
        GET "/cluster/apps/{state}" => apps::in_state,
        GET "/cluster/app/{app}" => app::show,
        GET "/cluster/app/{app}/logs" => logs::of_app,
        GET "/cluster/appattempt/{attempt}" => app::of_attempt,
        GET "/cluster/container/{container}" => logs::of_container,
        GET "/cluster/container/{container}/logs/{file}" => logs::of_file,
        GET "/cluster/nodes" => nodes::show,
        GET "/cluster/nodes/{state}" => nodes::in_state,
        GET "/cluster/nodelabels" => labels::show,
        GET "/cluster/usage" => usage::usage,
        GET "/cluster/waste" => usage::waste,
        GET "/ui2" => home,
        GET "/ui2/{rest:.*}" => home,
        GET "/login" => session::form,
        POST "/login" => session::sign_in,
        GET "/logout" => session::sign_out,
        GET "/static/heddle.css" => style,
        GET "/static/heddle.js" => script,
        GET "/static/heddle.svg" => icon,
        GET "/proxy/redirect/{app}/{rest:.*}" => proxy::pass,
        GET "/proxy/{app}/{rest:.*}" => proxy::pass,
        PUT "/proxy/{app}/{rest:.*}" => proxy::pass,
        GET "/proxy/{app}" => proxy::pass,
    ],
};

async fn home(_: &Call) -> Reply {
    links::redirect("/cluster")
}

fn asset(kind: &str, text: &'static str) -> Reply {
    Ok(HttpResponse::Ok().content_type(format!("{kind}; charset=utf-8")).body(text))
}

async fn style(_: &Call) -> Reply {
    asset("text/css", include_str!("heddle.css"))
}

async fn script(_: &Call) -> Reply {
    asset("text/javascript", include_str!("heddle.js"))
}

async fn icon(_: &Call) -> Reply {
    asset("image/svg+xml", include_str!("heddle.svg"))
}
