//! `onefold token`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;
use onefold_api::tokens::{Role, hash, mint};
use onefold_model::{Config, Micros};
use onefold_runtime::now;
use onefold_store::{Store, Token};
use serde_json::{Value, json};

use crate::cli::duration;
use crate::shown::{printable, time};

#[derive(Subcommand)]
pub enum Action {
    /// Print a new token. It cannot be shown again
    Create {
        /// reader, writer, steward or admin
        #[arg(long)]
        role: Role,
        /// Who holds it, for the audit trail [default: the role]
        #[arg(long)]
        name: Option<String>,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        expires_in: Option<Duration>,
    },
    /// List the tokens, without their secrets
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token, and its console sessions, at once
    Revoke { id: i64 },
}

fn state(token: &Token) -> &'static str {
    match token.ends_at {
        0 => "revoked",
        end if end <= now() => "expired",
        _ => "active",
    }
}

fn described(token: &Token) -> Value {
    let expires_at = Some(token.ends_at).filter(|end| ![0, Micros::MAX].contains(end)).map(time);
    json!({
        "id": token.id, "name": token.name, "role": token.role, "state": state(token),
        "created_at": time(token.created_at), "expires_at": expires_at,
    })
}

pub async fn command(config: &Config, action: Action) -> Result<()> {
    let (mut session, mut out) = (Store::new(config.store.clone()).connect().await?, std::io::stdout());
    match action {
        Action::Create { role, name, expires_in } => {
            let span = expires_in.and_then(|span| span.as_micros().try_into().ok()).unwrap_or(Micros::MAX);
            let (secret, name) = (mint(), name.unwrap_or_else(|| role.to_string()));
            session.add_token(&hash(&secret), &name, role.name(), now().saturating_add(span)).await?;
            writeln!(out, "{secret}")?;
        }
        Action::List { json: true } => {
            writeln!(out, "{:#}", session.tokens().await?.iter().map(described).collect::<Value>())?
        }
        Action::List { json: false } => {
            writeln!(out, "{:>4}  {:7}  {:7}  {:20}  NAME", "ID", "ROLE", "STATE", "CREATED")?;
            for token in session.tokens().await? {
                let Token { id, role, name, created_at, .. } = &token;
                writeln!(
                    out,
                    "{id:>4}  {role:7}  {:7}  {}  {}",
                    state(&token),
                    time(*created_at),
                    printable(name)
                )?;
            }
        }
        Action::Revoke { id } => {
            ensure!(session.revoke_token(id).await?, "no token has the id {id}. See `onefold token list`");
            writeln!(out, "Token {id} is revoked.")?;
        }
    }
    Ok(())
}
