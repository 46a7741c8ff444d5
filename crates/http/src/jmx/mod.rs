//! `/jmx`: the beans that exporters and Ambari read, made from a snapshot.

mod beans;
mod pattern;

use actix_web::{HttpRequest, HttpResponse};
use heddle_service::Addresses;
use pattern::Pattern;
use serde_json::json;

use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::json_api::refuse;
use crate::query::Query;

/// `qry=PATTERN` chooses beans, and `get=NAME::ATTRIBUTE` one attribute.
struct Question {
    pattern: Pattern,
    attribute: Option<String>,
}

impl Question {
    fn read(query: &Query) -> Result<Self, Fault> {
        let (pattern, attribute) = match query.one("get") {
            Some(get) => {
                let parts =
                    get.split_once("::").ok_or_else(|| Fault::bad_request("Write get as NAME::ATTRIBUTE"))?;
                (parts.0, Some(parts.1.to_owned()))
            }
            None => (query.one("qry").unwrap_or("*:*"), None),
        };
        let bad = || Fault::bad_request(format!("{pattern:.200} is not a JMX object name"));
        Ok(Self { pattern: Pattern::parse(pattern).ok_or_else(bad)?, attribute })
    }

    fn answer(&self, mut found: Vec<beans::Bean>) -> Result<String, Fault> {
        if let Some(attribute) = &self.attribute {
            found.retain(|bean| bean.contains_key(attribute));
            if found.is_empty() {
                return Err(Fault::not_found(format!("No attribute with name {attribute} was found.")));
            }
            found
                .iter_mut()
                .for_each(|bean| bean.retain(|key, _| ["name", "modelerType", attribute].contains(&&**key)));
        }
        // Scripts grep this output line by line, since Hadoop indents it.
        Ok(format!("{:#}", json!({ "beans": found })))
    }
}

fn response(text: String) -> HttpResponse {
    HttpResponse::Ok().content_type("application/json; charset=utf-8").body(text)
}

pub async fn query(call: &Call) -> Reply {
    let question = Question::read(&call.query)?;
    call.service
        .render(move |service| question.answer(beans::matching(service, &question.pattern)))
        .await?
        .map(response)
}

pub fn of_standby(request: &HttpRequest, addresses: &Addresses, started: u64) -> HttpResponse {
    let question = Question::read(&Query::parse(request.query_string().as_bytes()));
    let text =
        question.and_then(|it| it.answer(beans::of_process(&it.pattern, "standby", addresses, started)));
    text.map_or_else(|fault| refuse(request, &fault), response)
}
