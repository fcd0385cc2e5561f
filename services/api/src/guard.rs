//! Who is asking, whether they may, and whether they ask too often.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use foldhash::HashMap;
use onefold_model::Result;
use onefold_store::Token;

use crate::App;
use crate::problem::{Answer, Problem};
use crate::tokens::{self, Role};

#[derive(Clone)]
pub struct Caller {
    pub token: i64,
    pub name: String,
    pub role: Role,
}

impl Caller {
    /// As the audit trail names it.
    pub fn actor(&self) -> String {
        format!("{} (token {})", self.name, self.token)
    }

    pub fn require(&self, role: Role) -> Answer<()> {
        if self.role < role {
            let detail = format!("this needs the role {role}, and the token has {}", self.role);
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Secret<'a> {
    Token(&'a str),
    Session(&'a str),
}

impl App {
    async fn look_up(&self, secret: Secret<'_>) -> Result<Option<Token>> {
        Ok(match secret {
            Secret::Token(secret) => stored!(self, live_token(&tokens::hash(secret))),
            Secret::Session(secret) => stored!(self, signed_in(&tokens::hash(secret))),
        })
    }

    /// The store is asked every time, so a revoked token ends at once on every host.
    pub(crate) async fn identify(&self, secret: Secret<'_>) -> Answer<Caller> {
        // As a request's first statement, it is the one to find that a pooled connection has ended.
        let token = match self.look_up(secret).await {
            Err(_) => self.look_up(secret).await?,
            Ok(token) => token,
        };
        let caller = token.and_then(|token| {
            Some(Caller { token: token.id, role: token.role.parse().ok()?, name: token.name })
        });
        caller.ok_or_else(|| unauthorized("the token is unknown, expired or revoked"))
    }
}

pub fn unauthorized(cause: &str) -> Problem {
    Problem::new(
        StatusCode::UNAUTHORIZED,
        format!("{cause}. Make one with `onefold token create --role ROLE`"),
    )
}

pub fn bearer(headers: &header::HeaderMap) -> Answer<&str> {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token =
        value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    token.ok_or_else(|| unauthorized("send a token, as `Authorization: Bearer TOKEN`"))
}

pub async fn guard(
    State((app, role)): State<(Arc<App>, Role)>,
    mut request: Request,
    next: Next,
) -> Answer<Response> {
    let caller = app.identify(Secret::Token(bearer(request.headers())?)).await?;
    app.limiter.admit(caller.token)?;
    caller.require(role)?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// Lets each token make so many requests a second, and a second's worth at once.
pub struct Limiter {
    rate: u32,
    /// For each token, when its requests so far would have ended at that rate.
    due: Mutex<HashMap<i64, Instant>>,
}

impl Limiter {
    pub fn new(rate: u32) -> Self {
        Self { rate, due: Mutex::default() }
    }

    pub fn admit(&self, token: i64) -> Answer<()> {
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let mut all = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        let due = all.entry(token).or_insert(now);
        let next = now.max(*due) + second / self.rate;
        if next > now + second {
            let detail = format!(
                "a token may make {} requests a second. Slow down, or raise `rate_limit` under [api]",
                self.rate
            );
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        *due = next;
        Ok(())
    }
}
