//! Where the demo's databases are, and the `onefold.toml` that says so.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use url::Url;

use crate::DemoArgs;
use crate::database::Dialect;

const FILE: &str = "onefold.toml";

pub struct Place {
    pub url: String,
    /// The URL for the config file, where relative paths start at the file.
    in_config: String,
    /// For people: it holds no password.
    pub label: String,
    pub dialect: Dialect,
}

impl Place {
    fn new(given: Option<&str>, dir: &Path, default_file: &str) -> Result<Self> {
        let file = |path: &Path, in_config: &Path| Self {
            url: format!("sqlite:{}", path.display()),
            in_config: format!("sqlite:{}", in_config.display()),
            label: path.display().to_string(),
            dialect: Dialect::Sqlite,
        };
        let Some(url) = given else {
            return Ok(file(&dir.join(default_file), Path::new(default_file)));
        };
        if let Some(path) = url.strip_prefix("sqlite:") {
            let path = absolute(path.strip_prefix("//").unwrap_or(path))?;
            return Ok(file(&path, &path));
        }
        let dialect = Dialect::of(url)?;
        let parsed = Url::parse(url)?;
        ensure!(parsed.path().len() > 1, "the URL must end in the name of a database");
        let server = &parsed[url::Position::BeforeHost..url::Position::AfterPath];
        Ok(Self {
            url: url.into(),
            in_config: url.into(),
            label: format!("{}://{server}", parsed.scheme()),
            dialect,
        })
    }
}

pub struct Places {
    pub bank: Place,
    pub lender: Place,
    pub store: Place,
    broker: Option<String>,
}

impl Places {
    pub fn new(args: &DemoArgs) -> Result<Self> {
        let place = |url: &Option<String>, file| Place::new(url.as_deref(), &args.dir, file);
        let store = place(&args.store, "onefold.db").context("--store")?;
        ensure!(store.dialect != Dialect::MySql, "--store: the golden store is PostgreSQL or SQLite");
        Ok(Self {
            bank: place(&args.bank, "bank.db").context("--bank")?,
            lender: place(&args.lender, "mortgage.db").context("--lender")?,
            store,
            broker: args.broker.clone(),
        })
    }
}

/// The first line signs the rest, so that a later run can tell its own file from a user's.
fn signed(body: &str) -> String {
    let checksum = xxhash_rust::xxh3::xxh3_64(body.as_bytes());
    format!(
        "# Written by `onefold demo`, which replaces it unless you edit it. Checksum {checksum:016x}\n{body}"
    )
}

pub fn check_ownership(dir: &Path) -> Result<()> {
    let path = dir.join(FILE);
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    ensure!(
        text.split_once('\n').is_some_and(|(_, body)| signed(body) == text),
        "{} is not as the demo wrote it, so the demo will not replace it. Move it away, or name another \
         folder with --dir",
        path.display()
    );
    Ok(())
}

pub fn write(dir: &Path, places: &Places) -> Result<PathBuf> {
    // A JSON string is a TOML string too.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let broker = match &places.broker {
        Some(url) => format!("broker = {}", quoted(url)),
        None => "# With no `broker`, the services share one process and need no RabbitMQ.".into(),
    };
    let bank_capture = match places.bank.dialect {
        Dialect::MySql => "capture      = \"log\"",
        _ => "capture      = \"audit\"\naudit_column = \"updated_at\"",
    };
    let body = include_str!("onefold.toml.in")
        .replace("{bank_capture}", bank_capture)
        .replace("{servers}", &format!("store  = {}\n{broker}", quoted(&places.store.in_config)))
        .replace("{bank_url}", &quoted(&places.bank.in_config))
        .replace("{lender_url}", &quoted(&places.lender.in_config));

    let path = dir.join(FILE);
    // Only its owner may read it, since the URLs may hold passwords.
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(signed(&body).as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
