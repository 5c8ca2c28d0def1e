//! Ties a path to a page's function: who is asking, whether the form is ours, and what is sent back.

use std::time::Duration;

use actix_web::http::header::{self, ContentType};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse, web};
use futures::TryStreamExt;
use minijinja::value::Serde;
use outgate_app::{Actor, App, Download, Error, Result, blocking};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::Rid;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::Console;
use crate::answer::Answer;
use crate::asked::Asked;
use crate::browser::{self, NOTICE, VISIT, check_csrf, csrf_token, is_from_script};
use crate::form::{self, Fields, unusable};

const MAX_FORM_BYTES: usize = 2 << 20;

pub(crate) type Handler = fn(&App, &Actor, &Asked) -> Result<Answer>;

pub(crate) struct Route {
    method: Method,
    /// Its variables are `{id}` and `{tab}`.
    pub path: &'static str,
    handler: Handler,
}

pub(crate) fn get(path: &'static str, handler: Handler) -> Route {
    Route { method: Method::GET, path, handler }
}

pub(crate) fn post(path: &'static str, handler: Handler) -> Route {
    Route { method: Method::POST, path, handler }
}

#[derive(Clone)]
pub(crate) struct Visitor {
    pub actor: Actor,
    pub secret: String,
}

pub(crate) async fn read_form(body: web::Payload) -> Result<Fields> {
    let too_large = |_| unusable("The form is larger than 2 MiB. Shorten it.");
    let body = body.to_bytes_limited(MAX_FORM_BYTES).await.map_err(too_large)?;
    form::parse(
        &body.map_err(|error| unusable(format!("The form did not arrive whole: {error}. Send it again.")))?,
    )
}

impl Route {
    /// No form is read before its sender is known.
    pub fn serve(&self) -> actix_web::Route {
        let handler = self.handler;
        let serve = move |console: web::Data<Console>, request: HttpRequest, body: web::Payload| async move {
            let visitor = match console.visitor(&request).await {
                Ok(visitor) => visitor,
                Err(elsewhere) => return elsewhere,
            };
            let answer = async {
                let fields = if request.method() == Method::POST {
                    let fields = read_form(body).await?;
                    check_csrf(Some(&visitor.secret), form::field(&fields, "_csrf"))?;
                    fields
                } else {
                    form::parse(request.query_string().as_bytes())?
                };
                let variable = |name| request.match_info().get(name).unwrap_or_default().to_owned();
                let (app, actor) = (console.app.clone(), visitor.actor.clone());
                let asked = Asked { app, actor, id: variable("id"), tab: variable("tab"), fields };
                blocking(move || handler(&asked.app, &asked.actor, &asked)).await
            };
            let answer = answer.await;
            console.respond(&request, Some(visitor), answer).await
        };
        web::method(self.method.clone()).to(serve)
    }
}

fn status_of(failure: &ErrorBody) -> StatusCode {
    StatusCode::from_u16(failure.error_code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn attachment(name: &str, download: Download) -> HttpResponse {
    let name = utf8_percent_encode(name.rsplit('/').next().unwrap_or_default(), NON_ALPHANUMERIC);
    let mut response = browser::response(StatusCode::OK);
    response.insert_header((header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")));
    if let Some(size) = download.size {
        response.no_chunking(size);
    }
    response.content_type(download.content_type).streaming(download.body.map_err(Error::into_body))
}

impl Console {
    /// The error is the response for someone who is not signed in.
    pub(crate) async fn visitor(&self, request: &HttpRequest) -> Result<Visitor, HttpResponse> {
        let (app, secret) = (self.app.clone(), self.cookie(request, VISIT).unwrap_or_default());
        let find = move || Ok(app.visitor(&secret)?.map(|actor| Visitor { actor, secret }));
        let failure = match blocking(find).await {
            Ok(Some(visitor)) => return Ok(visitor),
            Ok(None) if request.method() == Method::GET => {
                let here = request.uri().path_and_query().map_or("/", |path| path.as_str());
                let path = format!("/sign-in?next={}", utf8_percent_encode(here, NON_ALPHANUMERIC));
                return Err(browser::redirect(request, Some(&path)).finish());
            }
            Ok(None) => {
                let cause =
                    "You have been signed out, so nothing was done. Sign in, and send the form again.";
                ErrorBody::new(ErrorCode::Unauthorized, "Unauthorized", cause).into()
            }
            Err(error) => error,
        };
        Err(self.respond(request, None, Err(failure)).await)
    }

    pub(crate) async fn respond(
        &self,
        request: &HttpRequest,
        visitor: Option<Visitor>,
        answer: Result<Answer>,
    ) -> HttpResponse {
        let (status, template, is_part, mut values) = match answer.map_err(Error::into_body) {
            Ok(Answer::Page(template, values)) => (StatusCode::OK, template, false, values),
            Ok(Answer::Part(template, values)) => (StatusCode::OK, template, true, values),
            Err(failure) => (status_of(&failure), "failure.html", true, json!({ "failure": failure })),
            Ok(Answer::File(name, download)) => return attachment(&name, download),
            Ok(Answer::Go { path, notice }) => {
                let mut response = browser::redirect(request, path.as_deref());
                notice.iter().for_each(|notice| self.set_notice(&mut response, notice));
                return response.finish();
            }
        };
        let (mut response, is_whole) = (browser::response(status), !is_from_script(request));
        if let Some(notice) = self.cookie(request, NOTICE).filter(|_| is_whole) {
            values["notice"] = notice.into();
            self.set_cookie(&mut response, NOTICE, "", Duration::ZERO);
        }
        let query = form::parse(request.query_string().as_bytes()).unwrap_or_default();
        values["query"] = Value::Object(query.into_iter().map(|(name, text)| (name, text.into())).collect());
        (values["path"], values["tab"]) = (request.path().into(), request.match_info().query("tab").into());
        values["part"] = template.into();
        let (console, template) = (self.clone(), if is_part && is_whole { "part.html" } else { template });
        match blocking(move || console.render(template, values, visitor)).await {
            Ok(html) => response.insert_header(ContentType::html()).body(html),
            Err(error) => {
                let failure = error.into_body();
                let text = format!("{} {}", failure.error_description, failure.error_instance_id);
                response.status(status_of(&failure)).insert_header(ContentType::plaintext()).body(text)
            }
        }
    }

    fn render(&self, template: &str, mut values: Value, visitor: Option<Visitor>) -> Result<String> {
        let mut lookups = vec![];
        if let Some(Visitor { actor, secret }) = visitor {
            values["me"] = json!(self.app.current_user(&actor)?);
            values["can"] = json!(self.app.permissions(&actor, Rid::root())?);
            values["csrf"] = csrf_token(&secret).into();
            lookups = crate::lookups::functions(self.app.clone(), actor);
        }
        let values = values.as_object().into_iter().flatten();
        let values = values.map(|(name, value)| (name.as_str(), Serde(value).into())).chain(lookups);
        let rendered = self
            .templates
            .get_template(template)
            .and_then(|it| it.render(minijinja::Value::from_pairs(values)));
        // Its longer forms would put the page's values into the log.
        rendered.map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            Error::internal(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        })
    }
}
