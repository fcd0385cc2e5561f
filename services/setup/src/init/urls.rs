//! Database URLs, with their passwords taken out.

use std::path::Path;

use anyhow::{Error, Result};
use onefold_model::{Database, SecretUrl, expand_variables};
use percent_encoding::percent_decode_str;

use super::words;

const PLACEHOLDER: &str = "-password-goes-here-";

/// The variables that stand for passwords, with their values.
#[derive(Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub fn get(&self, name: &str) -> Option<String> {
        let own = self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        own.or_else(|| std::env::var(name).ok())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    fn add(&mut self, source: &str, password: String) -> String {
        let is_taken = |name: &str| self.names().any(|known| known == name);
        let name = words::unused(&format!("{}_PASSWORD", source.to_uppercase()), is_taken);
        self.0.push((name.clone(), password));
        name
    }
}

pub struct Address {
    pub database: Database,
    /// A name for its source.
    pub name: String,
    /// As the config gives it.
    pub written: String,
    /// With its password. Only ever parsed.
    pub whole: String,
}

impl Address {
    pub fn parse(given: &str, config: &Path, secrets: &mut Secrets) -> Result<Self> {
        let here = std::env::current_dir()?;
        let whole = expand_variables(given, true, &|name| std::env::var(name).ok()).map_err(Error::msg)?;
        let database = Database::parse(&whole, &here).map_err(Error::msg)?;
        if let Database::Sqlite(path) = &database {
            let name = words::plain(&path.file_stem().unwrap_or_default().to_string_lossy());
            let short = config.parent().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
            return Ok(Self { name, written: format!("sqlite:{}", short.display()), whole, database });
        }
        let mut url = SecretUrl::parse(&whole).map_err(Error::msg)?;
        if config.parent() != Some(&here) {
            url = url.with_tls_files(&here).map_err(Error::msg)?;
        }
        let mut url = url.expose().clone();
        let name = percent_decode_str(url.path()).decode_utf8_lossy().trim_matches('/').to_owned();
        let name = words::plain(if name.is_empty() { url.host_str().unwrap_or_default() } else { &name });
        let written = match take_password(&mut url) {
            Some(_) if !shows_password(given) => given.to_owned(),
            Some(password) => {
                url.as_str().replacen(PLACEHOLDER, &format!("${{{}}}", secrets.add(&name, password)), 1)
            }
            None if given.contains("${") => given.to_owned(),
            None => url.into(),
        };
        Ok(Self { database, name, written, whole })
    }
}

/// False if a variable stands for it already.
fn shows_password(given: &str) -> bool {
    let blanked = expand_variables(given, false, &|_| Some(String::new())).ok();
    let url = blanked.map(|text| url::Url::parse(&text));
    match url {
        Some(Ok(mut url)) => take_password(&mut url).is_some_and(|password| !password.is_empty()),
        _ => !given.starts_with("${"),
    }
}

/// Leaves the placeholder after the user, even for a password that came as a parameter.
fn take_password(url: &mut url::Url) -> Option<String> {
    let (passwords, rest): (Vec<_>, Vec<_>) =
        url.query_pairs().into_owned().partition(|(key, _)| key == "password");
    let mut password = url.password().map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
    if let Some((_, parameter)) = passwords.into_iter().next_back() {
        password = Some(parameter);
        url.set_query(None);
        rest.iter().for_each(|(key, value)| _ = url.query_pairs_mut().append_pair(key, value));
    }
    password.inspect(|_| _ = url.set_password(Some(PLACEHOLDER)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_password_reaches_the_config() {
        let mut secrets = Secrets::default();
        let mut written =
            |url| Address::parse(url, Path::new("/onefold.toml"), &mut secrets).unwrap().written;
        assert_eq!(written("mysql://me:p%40ss@db/crm"), "mysql://me:${CRM_PASSWORD}@db/crm");
        assert_eq!(written("postgres://me@db/crm?password=other"), "postgres://me:${CRM_PASSWORD_2}@db/crm");
        assert_eq!(written("postgres://me:${CARGO_PKG_NAME}@db/x"), "postgres://me:${CARGO_PKG_NAME}@db/x");
        assert_eq!(secrets.get("CRM_PASSWORD").as_deref(), Some("p@ss"));
    }
}
