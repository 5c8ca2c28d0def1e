//! The HTTP routes and their OpenAPI document. Each route is one line that names a use case; its parameters,
//! body, reply and documentation all follow from that function's types.

mod extract;
mod openapi;
mod reply;
mod request_ids;
mod route;
mod routes;

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;

use actix_web::dev::Server;
use actix_web::http::header::ContentType;
use actix_web::{HttpResponse, HttpServer, Scope, web};
use bytes::Bytes;
use outgate_app::{App, blocking};
use outgate_model::error::{ErrorBody, ErrorCode};
use serde_json::json;

const PREFIX: &str = "/api/v2";
/// Most handlers block, and a report that is being waited for holds its thread.
const BLOCKING_THREADS: usize = 256;
const SHUTDOWN_SECONDS: u64 = 5;

/// `pages` adds what is served beside the API. The caller handles signals, and stops the server through its handle.
pub fn server(
    app: App,
    listener: TcpListener,
    tls: Option<rustls::ServerConfig>,
    pages: impl Fn(&mut web::ServiceConfig) + Clone + Send + 'static,
) -> io::Result<Server> {
    let document = Bytes::from(openapi::document(&routes::all()).to_string());
    let factory = move || {
        let (ready, measured, document) = (app.clone(), app.clone(), document.clone());
        actix_web::App::new()
            .wrap(actix_web::middleware::from_fn(request_ids::identify))
            .route("/metrics", web::get().to(move || metrics(measured.clone())))
            .route("/healthz", web::get().to(async || HttpResponse::Ok().json(json!({ "status": "ok" }))))
            .route("/readyz", web::get().to(move || readiness(ready.clone())))
            .route(
                "/openapi.json",
                web::get().to(move || {
                    std::future::ready(
                        HttpResponse::Ok().insert_header(ContentType::json()).body(document.clone()),
                    )
                }),
            )
            .service(scopes(&app))
            .configure(&pages)
            .default_service(web::to(HttpResponse::NotFound))
    };
    let server = HttpServer::new(factory)
        .worker_max_blocking_threads(BLOCKING_THREADS)
        .shutdown_timeout(SHUTDOWN_SECONDS)
        .tcp_nodelay(true)
        .disable_signals();
    Ok(match tls {
        Some(tls) => server.listen_rustls_0_23(listener, tls)?.run(),
        None => server.listen(listener)?.run(),
    })
}

/// One for each area, because the router tries the patterns of a scope one after another.
fn scopes(app: &App) -> Vec<Scope> {
    let mut scopes = BTreeMap::new();
    for route in routes::all() {
        let (area, rest) = route.path.split_at(route.area().len());
        let scope = scopes.remove(area).unwrap_or_else(|| web::scope(&format!("{PREFIX}/{area}")));
        scopes.insert(area, scope.route(rest, route.serve(app.clone())));
    }
    scopes.into_values().collect()
}

async fn metrics(app: App) -> HttpResponse {
    match blocking(move || app.metrics()).await {
        Ok(text) => HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(text),
        Err(error) => reply::failure(error),
    }
}

async fn readiness(app: App) -> HttpResponse {
    match blocking(move || Ok(app.is_ready())).await {
        Ok(true) => HttpResponse::Ok().json(json!({ "status": "ok" })),
        _ => HttpResponse::ServiceUnavailable().json(ErrorBody::new(
            ErrorCode::Internal,
            "StoreUnreachable",
            "The store does not answer. Check the database.",
        )),
    }
}
