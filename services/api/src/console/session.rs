//! Signing in, and the checks on every page and form.
//!
//! The cookie holds a session's secret and never the token. A form must come from this origin, and carry
//! a value that only a page of this session has.

use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use onefold_model::Micros;
use serde::Deserialize;

use super::layout::{self, Section};
use crate::App;
use crate::desk::Desk;
use crate::guard::{Caller, Secret};
use crate::input::Query;
use crate::problem::{Answer, Problem};
use crate::tokens::{Role, hash, mint};

const COOKIE: &str = "onefold_session";
const LIFETIME: Micros = 12 * 3600 * 1_000_000;
const PROOF: &str = "proof";

/// Who is looking at which entity.
#[derive(Clone)]
pub struct Visit {
    pub desk: Arc<Desk>,
    pub caller: Caller,
    proof: String,
}

impl Visit {
    pub fn may(&self, role: Role) -> bool {
        self.caller.role >= role
    }

    /// For every form that posts.
    pub fn proof(&self) -> Markup {
        html! { input type="hidden" name=(PROOF) value=(self.proof); }
    }
}

fn secret(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    cookies
        .flat_map(|line| line.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

fn proof_of(secret: &str) -> String {
    hex::encode(hash(&format!("form {secret}")))
}

fn foreign() -> Problem {
    Problem::new(
        StatusCode::FORBIDDEN,
        "this form did not come from the console, or from this session. Reload its page",
    )
}

/// A form's fields, in order.
pub struct Fields(Vec<(String, String)>);

impl Fields {
    async fn read(request: Request) -> Answer<Self> {
        // Another port of this host is the same site, and is sent the cookie.
        if request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
            return Err(foreign());
        }
        Ok(Self(url::form_urlencoded::parse(&crate::body::read(request).await?).into_owned().collect()))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |field| field.0 == name).map(|field| field.1.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// `None` if it is blank.
    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(str::trim).filter(|text| !text.is_empty()).map(Into::into)
    }

    pub fn number(&self, name: &str) -> Answer<i64> {
        let number = self.get(name).and_then(|text| text.trim().parse().ok());
        number.ok_or_else(|| Problem::bad_request(format!("`{name}` must be a whole number")))
    }
}

/// A form from a page of this session.
pub struct Form(pub Fields);

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let wanted = proof_of(secret(request.headers()).ok_or_else(foreign)?);
        let fields = Fields::read(request).await?;
        // Hashes are compared, so the time that it takes tells nothing.
        if fields.get(PROOF).map(hash) != Some(hash(&wanted)) {
            return Err(foreign());
        }
        Ok(Self(fields))
    }
}

/// It also turns a handler's problem into a page.
pub async fn guard(
    State((desk, role)): State<(Arc<Desk>, Role)>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(secret) = secret(request.headers()) else { return Redirect::to("/sign-in").into_response() };
    let visit = match desk.app.identify(Secret::Session(secret)).await {
        Ok(caller) => Visit { desk: desk.clone(), caller, proof: proof_of(secret) },
        Err(problem) if problem.code() == StatusCode::UNAUTHORIZED => {
            return Redirect::to("/sign-in").into_response();
        }
        Err(problem) => return sign_in_page(Some(problem)),
    };
    desk.prepare_index();
    let is_post = request.method() == Method::POST;
    request.extensions_mut().insert(visit.clone());
    let mut response =
        match desk.app.limiter.admit(visit.caller.token).and_then(|()| visit.caller.require(role)) {
            Ok(()) => next.run(request).await,
            Err(problem) => problem.into_response(),
        };
    let Some(problem) = response.extensions_mut().remove::<Problem>() else { return response };
    let title =
        if is_post && problem.code().is_client_error() { "Nothing was changed" } else { problem.title };
    let body = html! {
        section.card.empty {
            h1 { (title) }
            p role="alert" { (super::words::sentence(&problem.detail)) }
            p { a.button href=(desk.page("")) data-back { "Go back" } }
        }
    };
    (problem.code(), visit.render(Section::Overview, title, body)).into_response()
}

fn sign_in_page(problem: Option<Problem>) -> Response {
    let body = html! {
        main.door {
            form.card method="post" action="/sign-in" {
                (layout::brand())
                h1 { "Sign in" }
                @if let Some(problem) = &problem { p.notice.bad role="alert" { (super::words::sentence(&problem.detail)) } }
                label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                button.primary { "Sign in" }
                p.quiet { "An operator makes one with" br; code { "onefold token create --role steward" } }
            }
        }
    };
    (problem.map_or(StatusCode::OK, |problem| problem.code()), layout::document("Sign in", body))
        .into_response()
}

fn with_cookie(value: &str, more: &str, to: &str) -> Response {
    (
        [(header::SET_COOKIE, format!("{COOKIE}={value}; Path=/; HttpOnly; SameSite=Lax{more}"))],
        Redirect::to(to),
    )
        .into_response()
}

async fn sign_in(app: &App, token: &str, is_secure: bool) -> Answer<Response> {
    let (caller, secret) = (app.identify(Secret::Token(token.trim())).await?, mint());
    app.limiter.admit(caller.token)?;
    stored!(app, sign_in(&hash(&secret), caller.token, onefold_runtime::now() + LIFETIME));
    Ok(with_cookie(&secret, if is_secure { "; Secure" } else { "" }, "/"))
}

fn is_secure(headers: &HeaderMap) -> bool {
    headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"))
        || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https")
}

#[derive(Deserialize)]
pub struct Link {
    token: Option<String>,
}

pub async fn follow_link(
    State(app): State<Arc<App>>,
    Query(link): Query<Link>,
    headers: HeaderMap,
) -> Response {
    // Another site's link could otherwise sign someone in under a token of its own choice.
    let is_foreign =
        headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site" || site == "same-site");
    match link.token.filter(|_| !is_foreign) {
        Some(token) => sign_in(&app, &token, is_secure(&headers))
            .await
            .unwrap_or_else(|problem| sign_in_page(Some(problem))),
        None => sign_in_page(None),
    }
}

pub async fn submit(State(app): State<Arc<App>>, request: Request) -> Response {
    let is_secure = is_secure(request.headers());
    let signed_in = async {
        sign_in(&app, Fields::read(request).await?.get("token").unwrap_or_default(), is_secure).await
    };
    signed_in.await.unwrap_or_else(|problem| sign_in_page(Some(problem)))
}

pub async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap, _: Form) -> Answer<Response> {
    stored!(app, sign_out(&hash(secret(&headers).unwrap_or_default())));
    Ok(with_cookie("", "; Max-Age=0", "/sign-in"))
}
