//! A URL's TLS settings, as the MySQL driver takes them.

use mysql_async::{ClientIdentity, Opts, OptsBuilder, SslOpts};
use onefold_model::{Fault, Result, SecretUrl, TlsMode};

pub fn options(url: &SecretUrl) -> Result<OptsBuilder> {
    let options = OptsBuilder::from_opts(Opts::from_url(url.without_tls().as_str()).map_err(Fault::setup)?);
    let tls = url.tls();
    tls.check_files()?;
    let Some(mode) = tls.mode.filter(|&mode| mode >= TlsMode::Require) else { return Ok(options) };
    let identity = tls.identity.map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
    let settings = SslOpts::default()
        .with_danger_accept_invalid_certs(mode < TlsMode::VerifyCa)
        .with_danger_skip_domain_validation(mode < TlsMode::VerifyFull)
        .with_root_certs(tls.ca.into_iter().map(Into::into).collect())
        .with_client_identity(identity);
    Ok(options.ssl_opts(settings))
}
