//! Cookies and headers: what one request says about its browser, and what each response tells it.

use std::time::Duration;

use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use outgate_app::Result;
use outgate_model::error::{ErrorBody, ErrorCode};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::Console;

pub(crate) const VISIT: &str = "outgate_visit";
pub(crate) const NOTICE: &str = "outgate_notice";
const NOTICE_CHARACTERS: usize = 400;
/// `console.js` sends it, and shows the response inside the page.
const FROM_SCRIPT: &str = "outgate-script";
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

/// What a form must carry, given a secret that only this browser's cookies hold.
pub(crate) fn csrf_token(secret: &str) -> String {
    hex::encode(Sha256::digest(format!("outgate-csrf:{secret}")))
}

pub(crate) fn check_csrf(secret: Option<&str>, sent: Option<&str>) -> Result<()> {
    match secret.map(csrf_token).zip(sent) {
        Some((expected, sent)) if expected.as_bytes().ct_eq(sent.as_bytes()).into() => Ok(()),
        _ => {
            let cause = "The form is not from this sign-in, so nothing was done. Load the page again.";
            Err(ErrorBody::new(ErrorCode::PermissionDenied, "StaleForm", cause).into())
        }
    }
}

pub(crate) fn is_from_script(request: &HttpRequest) -> bool {
    request.headers().contains_key(FROM_SCRIPT)
}

/// The path, if a browser would take it for one on this server; otherwise the home page.
pub(crate) fn local_path(path: Option<&str>) -> &str {
    let is_local = |path: &&str| {
        path.starts_with('/')
            && !path.starts_with("//")
            && path.bytes().all(|b| b.is_ascii_graphic() && b != b'\\')
    };
    path.filter(is_local).unwrap_or("/")
}

pub(crate) fn response(status: StatusCode) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    response
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::REFERRER_POLICY, "same-origin"))
        .insert_header((header::CACHE_CONTROL, "no-store"));
    response
}

/// A script is told where to go, since it would follow a redirect unseen. Without a path, it goes back.
pub(crate) fn redirect(request: &HttpRequest, path: Option<&str>) -> HttpResponseBuilder {
    let referrer = request.headers().get(header::REFERER).and_then(|value| value.to_str().ok()?.parse().ok());
    let back = referrer.as_ref().and_then(actix_web::http::Uri::path_and_query).map(|path| path.as_str());
    let mut response =
        response(if is_from_script(request) { StatusCode::NO_CONTENT } else { StatusCode::SEE_OTHER });
    response.insert_header((header::LOCATION, path.unwrap_or_else(|| local_path(back))));
    response
}

impl Console {
    /// Over TLS, the prefix keeps a neighbouring host from setting our cookies.
    fn cookie_name(&self, name: &str) -> String {
        format!("{}{name}", if self.is_secure { "__Host-" } else { "" })
    }

    pub(crate) fn cookie(&self, request: &HttpRequest, name: &str) -> Option<String> {
        request.cookie(&self.cookie_name(name)).map(|cookie| cookie.value().to_owned())
    }

    /// One that lasts no time is removed.
    pub(crate) fn new_cookie<'a>(&self, name: &str, value: &'a str, lasts: Duration) -> Cookie<'a> {
        Cookie::build(self.cookie_name(name), value)
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.is_secure)
            .max_age(time::Duration::try_from(lasts).unwrap_or_default())
            .finish()
    }

    pub(crate) fn set_cookie(
        &self,
        response: &mut HttpResponseBuilder,
        name: &str,
        value: &str,
        lasts: Duration,
    ) {
        response
            .append_header((header::SET_COOKIE, self.new_cookie(name, value, lasts).encoded().to_string()));
    }

    /// The next page shows it.
    pub(crate) fn set_notice(&self, response: &mut HttpResponseBuilder, notice: &str) {
        let notice: String = notice.chars().take(NOTICE_CHARACTERS).collect();
        self.set_cookie(response, NOTICE, &notice, Duration::from_secs(60));
    }
}

#[cfg(test)]
mod tests {
    use super::local_path;

    #[test]
    fn no_path_leads_to_another_host() {
        assert_eq!(local_path(Some("/exports?text=a%20b")), "/exports?text=a%20b");
        for away in ["//example.com", "/\\example.com", "https://example.com", "/\t/example.com", ""] {
            assert_eq!(local_path(Some(away)), "/");
        }
    }
}
