//! Ties a method and a path to a use case.

use std::rc::Rc;

use actix_web::http::Method;
use actix_web::http::header::AUTHORIZATION;
use actix_web::{HttpRequest, HttpResponse, web};
use futures::future::LocalBoxFuture;
use outgate_app::{Actor, App, Result, blocking};
use outgate_model::error::{ErrorBody, ErrorCode};

use crate::extract::{Extract, Incoming};
use crate::openapi::Operation;
use crate::reply::{Reply, failure};

type Answer = dyn Fn(App, Actor, Incoming) -> LocalBoxFuture<'static, Result<HttpResponse>>;

pub(crate) struct Route {
    pub method: Method,
    /// Below the prefix, with variables in braces.
    pub path: &'static str,
    pub summary: &'static str,
    pub describe: fn(&mut Operation),
    answer: Rc<Answer>,
}

/// A blocking function of the app, the actor and up to four arguments.
pub(crate) trait UseCase<Args, R>: Copy + Send + 'static {
    fn call(self, app: &App, actor: &Actor, args: Args) -> Result<R>;
}

macro_rules! arity {
    ($($arg:ident: $type:ident),*) => {
        impl<F, R, $($type),*> UseCase<($($type,)*), R> for F
        where
            F: Fn(&App, &Actor, $($type),*) -> Result<R> + Copy + Send + 'static,
        {
            fn call(self, app: &App, actor: &Actor, ($($arg,)*): ($($type,)*)) -> Result<R> {
                self(app, actor, $($arg),*)
            }
        }

        impl<$($type: Extract),*> Extract for ($($type,)*) {
            async fn extract(incoming: &mut Incoming) -> Result<Self> {
                $(let $arg = $type::extract(incoming).await?;)*
                incoming.refuse_other_parameters()?;
                Ok(($($arg,)*))
            }

            fn describe(_operation: &mut Operation) {
                $($type::describe(_operation);)*
            }
        }
    };
}

arity!();
arity!(a: A);
arity!(a: A, b: B);
arity!(a: A, b: B, c: C);
arity!(a: A, b: B, c: C, d: D);

macro_rules! methods {
    ($($name:ident: $method:ident),*) => {$(
        pub(crate) fn $name<Args: Extract, R: Reply<How>, How>(
            path: &'static str,
            use_case: impl UseCase<Args, R>,
            summary: &'static str,
        ) -> Route {
            let describe = |operation: &mut Operation| {
                Args::describe(operation);
                R::describe(operation);
            };
            Route::new(Method::$method, path, summary, describe, move |app, actor, mut incoming| {
                Box::pin(async move {
                    let args = Args::extract(&mut incoming).await?;
                    Ok(blocking(move || use_case.call(&app, &actor, args)).await?.respond())
                })
            })
        }
    )*};
}

methods!(get: GET, post: POST, put: PUT, delete: DELETE);

impl Route {
    /// For a route that reads its own request.
    pub fn new(
        method: Method,
        path: &'static str,
        summary: &'static str,
        describe: fn(&mut Operation),
        answer: impl Fn(App, Actor, Incoming) -> LocalBoxFuture<'static, Result<HttpResponse>> + 'static,
    ) -> Self {
        Self { method, path, summary, describe, answer: Rc::new(answer) }
    }

    /// The first segment of the path.
    pub fn area(&self) -> &'static str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// Nothing of a request is read before its token has been accepted.
    pub fn serve(self, app: App) -> actix_web::Route {
        let Self { method, path, answer, .. } = self;
        web::method(method).to(move |request: HttpRequest, payload: web::Payload| {
            let (app, answer) = (app.clone(), answer.clone());
            async move {
                match authenticate(app.clone(), &request).await {
                    Ok(actor) => answer(app, actor, Incoming::new(path, request, payload))
                        .await
                        .unwrap_or_else(failure),
                    Err(error) => failure(error),
                }
            }
        })
    }
}

async fn authenticate(app: App, request: &HttpRequest) -> Result<Actor> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        let cause = "The request has no token. Send the header `Authorization: Bearer TOKEN`.";
        return Err(ErrorBody::new(ErrorCode::Unauthorized, "MissingCredentials", cause).into());
    };
    let (token, from) = (token.trim().to_owned(), request.peer_addr().map(|peer| peer.ip()));
    blocking(move || app.authenticate_from(&token, from)).await
}
