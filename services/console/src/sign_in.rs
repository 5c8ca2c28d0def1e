//! Signing in, by token, by link or through the identity provider, and out again.

use std::time::Duration;

use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse};
use outgate_app::{Error, Proof, Result, VISIT_LASTS, blocking};
use outgate_model::error::{ErrorBody, ErrorCode};
use serde_json::json;

use crate::Console;
use crate::answer::page;
use crate::browser::{self, VISIT, check_csrf, csrf_token, local_path};
use crate::form::{self, field};
use crate::route::read_form;

pub const CALLBACK_PATH: &str = "/sign-in/callback";
/// Gives the sign-in form a CSRF token, so that nobody can sign a browser in as someone else.
const FORM: &str = "outgate_form";
const ATTEMPT: &str = "outgate_attempt";
const NEXT: &str = "outgate_next";
const ATTEMPT_LASTS: Duration = Duration::from_secs(600);

pub fn link_path(secret: &str) -> String {
    format!("/sign-in/link?secret={secret}")
}

pub(crate) fn configure(config: &mut web::ServiceConfig) {
    config
        .route("/sign-in", web::get().to(show))
        .route("/sign-in", web::post().to(by_token))
        .route("/sign-in/link", web::get().to(by_link))
        .route("/sign-in/provider", web::get().to(to_provider))
        .route(CALLBACK_PATH, web::get().to(from_provider))
        .route("/sign-out", web::post().to(sign_out));
}

fn parameter(request: &HttpRequest, name: &str) -> Option<String> {
    field(&form::parse(request.query_string().as_bytes()).ok()?, name).map(str::to_owned)
}

async fn show(console: Data<Console>, request: HttpRequest) -> HttpResponse {
    let secret = console.cookie(&request, FORM).unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let values = json!({ "csrf": csrf_token(&secret), "hasProvider": console.app.has_provider() });
    let mut response = console.respond(&request, None, page("sign_in.html", values)).await;
    // It fails only for a value that no header can hold, and the form is then refused as stale.
    response.add_cookie(&console.new_cookie(FORM, &secret, VISIT_LASTS)).ok();
    response
}

async fn enter(
    console: &Console,
    request: &HttpRequest,
    proof: Result<Proof>,
    next: Option<String>,
) -> HttpResponse {
    let (app, from) = (console.app.clone(), request.peer_addr().map(|peer| peer.ip()));
    match blocking(move || app.sign_in(proof?, from)).await {
        Ok(secret) => {
            let mut response = browser::redirect(request, Some(local_path(next.as_deref())));
            console.set_cookie(&mut response, VISIT, &secret, VISIT_LASTS);
            console.set_cookie(&mut response, ATTEMPT, "", Duration::ZERO);
            response.finish()
        }
        Err(error) => console.respond(request, None, Err(error)).await,
    }
}

async fn by_token(console: Data<Console>, request: HttpRequest, body: web::Payload) -> HttpResponse {
    let proof = read_form(body).await.and_then(|fields| {
        check_csrf(console.cookie(&request, FORM).as_deref(), field(&fields, "_csrf"))?;
        Ok(Proof::Token(field(&fields, "token").unwrap_or_default().trim().to_owned()))
    });
    enter(&console, &request, proof, parameter(&request, "next")).await
}

async fn by_link(console: Data<Console>, request: HttpRequest) -> HttpResponse {
    enter(&console, &request, Ok(Proof::Link(parameter(&request, "secret").unwrap_or_default())), None).await
}

async fn to_provider(console: Data<Console>, request: HttpRequest) -> HttpResponse {
    let app = console.app.clone();
    match blocking(move || app.begin_sign_in()).await {
        Ok((url, attempt)) => {
            let mut response = browser::redirect(&request, Some(&url));
            console.set_cookie(&mut response, ATTEMPT, &attempt, ATTEMPT_LASTS);
            console.set_cookie(
                &mut response,
                NEXT,
                local_path(parameter(&request, "next").as_deref()),
                ATTEMPT_LASTS,
            );
            response.finish()
        }
        Err(error) => console.respond(&request, None, Err(error)).await,
    }
}

async fn from_provider(console: Data<Console>, request: HttpRequest) -> HttpResponse {
    let proof = match parameter(&request, "code").zip(parameter(&request, "state")) {
        Some((code, state)) => Ok(Proof::Provider {
            attempt: console.cookie(&request, ATTEMPT).unwrap_or_default(),
            state,
            code,
        }),
        None => {
            let cause = "The identity provider did not sign you in. Try again, or ask whoever runs it.";
            Err(Error::from(ErrorBody::new(ErrorCode::Unauthorized, "Unauthorized", cause)))
        }
    };
    enter(&console, &request, proof, console.cookie(&request, NEXT)).await
}

async fn sign_out(console: Data<Console>, request: HttpRequest, body: web::Payload) -> HttpResponse {
    if let Ok(visitor) = console.visitor(&request).await {
        let (app, fields, leaving) = (console.app.clone(), read_form(body).await, visitor.clone());
        let leave = move || {
            check_csrf(Some(&leaving.secret), field(&fields?, "_csrf"))?;
            app.sign_out(&leaving.actor, &leaving.secret)
        };
        if let Err(error) = blocking(leave).await {
            return console.respond(&request, Some(visitor), Err(error)).await;
        }
    }
    // The visit may only have seemed to be over, as when the store is down.
    let mut response = browser::redirect(&request, Some("/sign-in"));
    console.set_cookie(&mut response, VISIT, "", Duration::ZERO);
    response.finish()
}
