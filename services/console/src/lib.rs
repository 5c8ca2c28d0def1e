//! The web console. A page calls the same use cases as the API, as the user who is signed in, and hands what
//! they return to a template.

mod answer;
mod asked;
mod browser;
mod drawings;
mod form;
mod lookups;
mod pages;
mod route;
mod sign_in;
mod templates;
mod upload;

use std::sync::Arc;

use actix_web::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use actix_web::{HttpResponse, web};
use minijinja::Environment;
use outgate_app::App;
pub use sign_in::{CALLBACK_PATH, link_path};

/// By name, with its content type.
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("mark.svg", "image/svg+xml", include_str!("../assets/mark.svg")),
];

#[derive(Clone)]
pub struct Console {
    app: App,
    templates: Arc<Environment<'static>>,
    /// Whether browsers reach it over TLS.
    is_secure: bool,
}

impl Console {
    pub fn new(app: App, is_secure: bool) -> Result<Self, minijinja::Error> {
        Ok(Self { app, templates: Arc::new(templates::load()?), is_secure })
    }

    pub fn configure(&self, config: &mut web::ServiceConfig) {
        config.app_data(web::Data::new(self.clone())).configure(sign_in::configure);
        config.route("/datasets/{id}/upload", web::post().to(upload::upload));
        for (name, content_type, text) in ASSETS {
            // A page names its assets with their hash, so they never go stale.
            let serve = move || async move {
                HttpResponse::Ok()
                    .content_type(content_type)
                    .insert_header((CACHE_CONTROL, "max-age=31536000, immutable"))
                    .insert_header((X_CONTENT_TYPE_OPTIONS, "nosniff"))
                    .body(text)
            };
            config.route(&format!("/assets/{name}"), web::get().to(serve));
        }
        for route in pages::all() {
            config.route(route.path, route.serve());
        }
    }
}
