//! Where a server or a database file is, in a form that cannot print its password.

use std::fmt;
use std::path::{Path, PathBuf};

use url::Url;

#[derive(Clone, PartialEq, Eq)]
pub struct SecretUrl(Url);

impl SecretUrl {
    pub fn parse(text: &str) -> Result<Self, String> {
        // The message never repeats the text, which may hold a password.
        Url::parse(text).map(Self).map_err(|error| {
            format!(
                "this is not a URL ({error}). Write it as SCHEME://USER:PASSWORD@HOST:PORT/NAME, \
                 with the password taken from the environment as ${{PASSWORD}}"
            )
        })
    }

    /// Checks the TLS settings. Their relative paths start at `folder`.
    pub fn with_tls_files(self, folder: &Path) -> Result<Self, String> {
        crate::tls::settle(&self.0, folder).map(Self)
    }

    pub fn tls(&self) -> crate::Tls {
        crate::tls::read(&self.0)
    }

    /// Whether its traffic stays on this machine.
    pub fn is_local(&self) -> bool {
        crate::tls::is_local(&self.0)
    }

    /// For a driver that takes its TLS settings apart from the URL.
    pub fn without_tls(&self) -> Url {
        crate::tls::strip(&self.0)
    }

    /// The whole URL, for a driver.
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.0.scheme())?;
        if !self.0.username().is_empty() {
            write!(f, "{}@", self.0.username())?;
        }
        f.write_str(&self.0[url::Position::BeforeHost..url::Position::AfterPath])
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Database {
    Postgres(SecretUrl),
    /// MySQL or MariaDB.
    Mysql(SecretUrl),
    SqlServer(SecretUrl),
    Sqlite(PathBuf),
}

impl Database {
    /// A relative SQLite path starts at `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        if let Some(path) = text.strip_prefix("sqlite:") {
            return match path.strip_prefix("//").unwrap_or(path) {
                "" | ":memory:" => Err("name a file, as in sqlite:onefold.db".to_owned()),
                path => Ok(Self::Sqlite(folder.join(path))),
            };
        }
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => postgres(text, folder).map(Self::Postgres),
            Some(("mysql" | "mariadb", rest)) => {
                SecretUrl::parse(&format!("mysql://{rest}"))?.with_tls_files(folder).map(Self::Mysql)
            }
            Some(("sqlserver" | "mssql", rest)) => sql_server(rest, folder).map(Self::SqlServer),
            _ => Err("a database URL starts with postgres://, mysql://, sqlserver:// or sqlite:".to_owned()),
        }
    }
}

/// The driver would pass over any other parameter, such as `currentSchema` or `channel_binding`.
fn postgres(text: &str, folder: &Path) -> Result<SecretUrl, String> {
    let known = ["host", "hostaddr", "port", "dbname", "user", "password", "application_name", "options"];
    let url = SecretUrl::parse(text)?.with_tls_files(folder)?;
    match url.without_tls().query_pairs().find(|(key, _)| !known.contains(&key.as_ref())) {
        Some((key, _)) => Err(format!(
            "the parameter `{key}` would have no effect; remove it. Besides those for TLS, there are: {}",
            known.join(", ")
        )),
        None => Ok(url),
    }
}

fn sql_server(after_scheme: &str, folder: &Path) -> Result<SecretUrl, String> {
    let url = SecretUrl::parse(&format!("sqlserver://{after_scheme}"))?.with_tls_files(folder)?;
    let database = url.0.path().trim_start_matches('/');
    if database.is_empty() || database.contains(['/', ';']) || url.without_tls().query().is_some() {
        return Err(
            "write it as sqlserver://USER:PASSWORD@HOST:PORT/DATABASE, with no parameters but those \
                    for TLS. A named instance is reached by its port"
                .to_owned(),
        );
    }
    Ok(url)
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Postgres(url) | Self::Mysql(url) | Self::SqlServer(url) => url.fmt(f),
            Self::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
        }
    }
}
