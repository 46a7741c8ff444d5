//! How a port words a refusal that it makes before any route is chosen.

use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse};
use heddle_api::model::ErrorBody;

pub type Reject = fn(&HttpRequest, StatusCode, String) -> HttpResponse;

pub fn reject_in_json(_: &HttpRequest, status: StatusCode, message: String) -> HttpResponse {
    HttpResponse::build(status).json(ErrorBody::new(status.as_u16(), None, &message))
}

pub(crate) fn reject(request: ServiceRequest, (status, message): (StatusCode, String)) -> ServiceResponse {
    let words: &Reject = request.app_data().expect("the port was started with it");
    let response = words(request.request(), status, message);
    request.into_response(response)
}
