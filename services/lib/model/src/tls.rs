//! The TLS settings of a URL. Every kind of server takes them under PostgreSQL's names.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use url::Url;

use crate::named;

const MODE: &str = "sslmode";
const FILES: [&str; 3] = ["sslrootcert", "sslcert", "sslkey"];

named! {
    /// From the weakest to the strongest.
    TlsMode, "sslmode" {
        Disable = "disable",
        Prefer = "prefer",
        Require = "require",
        VerifyCa = "verify-ca",
        VerifyFull = "verify-full",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    /// `None` leaves it to the driver.
    pub mode: Option<TlsMode>,
    /// A PEM file of authorities to trust.
    pub ca: Option<PathBuf>,
    /// PEM files of the client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().filter(|(key, _)| key == name).last().map(|(_, value)| value.into_owned())
}

pub(crate) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or("localhost").trim_matches(['[', ']']).to_lowercase();
    let is_socket = host.starts_with("%2f");
    is_socket || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub(crate) fn read(url: &Url) -> Tls {
    let [ca, certificate, key] = FILES.map(|name| parameter(url, name).map(PathBuf::from));
    let mode = parameter(url, MODE).and_then(|mode| mode.parse().ok());
    let implied = match url.scheme() {
        "amqps" => Some(TlsMode::VerifyFull),
        // Unless it is given a certificate, SQL Server makes one that nobody can verify.
        "sqlserver" => Some(TlsMode::Require),
        "mysql" if !is_local(url) => Some(TlsMode::Prefer),
        _ => None,
    };
    Tls { mode: mode.or(implied), ca, identity: certificate.zip(key) }
}

pub(crate) fn strip(url: &Url) -> Url {
    let mut bare = url.clone();
    bare.set_query(None);
    for (key, value) in url.query_pairs().filter(|(key, _)| key != MODE && !FILES.contains(&key.as_ref())) {
        bare.query_pairs_mut().append_pair(&key, &value);
    }
    bare
}

/// Refuses settings that a driver would ignore, makes the paths absolute, and spells out the mode.
pub(crate) fn settle(url: &Url, folder: &Path) -> Result<Url, String> {
    let files = FILES.map(|name| parameter(url, name).map(|path| folder.join(path)));
    let mut settled = strip(url);
    if let Some((key, _)) = settled.query_pairs().find(|(key, _)| key.to_lowercase().starts_with("ssl")) {
        return Err(crate::UnknownName::new("TLS setting", &key, FILES.into_iter().chain([MODE])).to_string());
    }
    if files[1].is_some() != files[2].is_some() {
        return Err("`sslcert` and `sslkey` go together; give both".to_owned());
    }
    let given = parameter(url, MODE).map(|mode| mode.parse::<TlsMode>()).transpose();
    let implied = files.iter().any(Option::is_some).then_some(TlsMode::VerifyFull);
    let Some(mode) = given.map_err(|why| why.to_string())?.or(implied) else { return Ok(url.clone()) };
    let refusal = match url.scheme() {
        "amqp" => Some("amqp:// is never encrypted; write amqps://"),
        "amqps" if mode != TlsMode::VerifyFull => Some("amqps:// always verifies; remove `sslmode`"),
        // Its driver checks the host name even when it is told not to.
        "mysql" if mode == TlsMode::VerifyCa => {
            Some("mysql:// has no `verify-ca`; write sslmode=verify-full")
        }
        "sqlserver" if matches!(mode, TlsMode::Prefer | TlsMode::VerifyCa) => {
            Some("sqlserver:// takes sslmode=verify-full, require or disable")
        }
        _ if files[0].is_some() && mode < TlsMode::VerifyCa => {
            Some("this `sslmode` would leave `sslrootcert` unused; remove `sslmode`")
        }
        _ => None,
    };
    if let Some(refusal) = refusal {
        return Err(refusal.to_owned());
    }
    settled.query_pairs_mut().append_pair(MODE, mode.name());
    for (name, path) in FILES.into_iter().zip(files) {
        if let Some(path) = path {
            settled.query_pairs_mut().append_pair(name, &path.to_string_lossy());
        }
    }
    Ok(settled)
}

impl Tls {
    /// Drivers report a missing file as a network error, which would be waited out for ever.
    pub fn check_files(&self) -> crate::Result<()> {
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        self.ca.iter().chain(identity).try_for_each(|path| read_pem(path).map(drop))
    }
}

pub fn read_pem(path: &Path) -> crate::Result<String> {
    match std::fs::read(path).map(String::from_utf8) {
        Ok(Ok(text)) if text.contains("-----BEGIN ") => Ok(text),
        Ok(_) => Err(crate::Fault::tls(format!("{} is not a PEM file", path.display()))),
        Err(cause) => Err(crate::Fault::tls(format!("cannot read {}: {cause}", path.display()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(url: &str) -> Result<Url, String> {
        settle(&Url::parse(url).unwrap(), Path::new("/etc/one fold"))
    }

    #[test]
    fn naming_an_authority_turns_verification_on() {
        for scheme in ["postgres", "mysql", "amqps"] {
            let url = settled(&format!("{scheme}://db/x?a=1&sslrootcert=ca.pem")).unwrap();
            let ca = Some("/etc/one fold/ca.pem".into());
            assert_eq!(read(&url), Tls { mode: Some(TlsMode::VerifyFull), ca, identity: None });
            assert_eq!(strip(&url).query(), Some("a=1"));
        }
    }

    #[test]
    fn mysql_on_another_machine_is_offered_tls() {
        let modes = ["db", "localhost", "[::1]"]
            .map(|host| read(&settled(&format!("mysql://{host}/x")).unwrap()).mode);
        assert_eq!(modes, [Some(TlsMode::Prefer), None, None]);
    }

    #[test]
    fn settings_that_would_be_ignored_are_refused() {
        for (url, hint) in [
            ("amqp://mq?sslrootcert=ca.pem", "amqps://"),
            ("postgres://db/x?sslmode=require&sslrootcert=ca.pem", "unused"),
            ("postgres://db/x?sslmode=verify_full", "`verify-full`"),
            ("postgres://db/x?sslrootcrt=ca.pem", "`sslrootcert`"),
            ("mysql://db/x?sslcert=me.pem", "give both"),
            ("mysql://db/x?sslmode=verify-ca", "verify-full"),
            ("sqlserver://db/x?sslmode=verify-ca", "verify-full"),
        ] {
            assert!(settled(url).unwrap_err().contains(hint), "{url}");
        }
    }
}
