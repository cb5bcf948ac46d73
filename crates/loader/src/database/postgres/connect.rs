//! Reaches a server, with libpq's meanings for `sslmode`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use postgres::Client;
use postgres::config::{Host, SslMode, SslNegotiation};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use siftload_commit::Disk;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::fallback::Connector;
use super::settings::at_home;
use crate::PostgresUrl;
use crate::database::POLL;
use crate::error::{LoadError, Result, mismatch};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Until this is dropped, an interruption cancels the statement that the server is working on.
pub(super) type Canceller = Sender<()>;

pub(super) fn connect(url: &PostgresUrl, disk: &Disk) -> Result<(Client, Canceller)> {
    let (mut config, roots) = (url.config()?, url.setting("sslrootcert", "PGSSLROOTCERT"));
    let usual = if roots.as_deref() == Some("system") { "verify-full" } else { "prefer" };
    let mode = url.setting("sslmode", "PGSSLMODE").unwrap_or(usual.into());
    config.ssl_mode(match &*mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return mismatch("sslmode is disable, prefer, require, verify-ca or verify-full"),
    });
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier {
        trusted: trusted(&mode, roots)?,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let failed = |error: rustls::Error| LoadError::Table(error.to_string());
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(failed)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let file = |name, variable, usual| {
        url.setting(name, variable).map(PathBuf::from).or_else(|| at_home(usual))
    };
    let tls = match file("sslcert", "PGSSLCERT", ".postgresql/postgresql.crt")
        .filter(|_| mode != "disable")
    {
        Some(chain) => {
            let key = file("sslkey", "PGSSLKEY", ".postgresql/postgresql.key").unwrap_or_default();
            let key = PrivateKeyDer::from_pem_file(&key).map_err(unreadable("sslkey", &key))?;
            builder.with_client_auth_cert(certificates("sslcert", &chain)?, key).map_err(failed)?
        }
        None => builder.with_no_client_auth(),
    };
    let mut connector = Connector::new(MakeRustlsConnect::new(tls));
    let sockets = config.get_hosts().iter().filter(|host| !matches!(host, Host::Tcp(_))).count();
    if sockets > 0 && config.get_ssl_mode() != SslMode::Disable {
        if sockets < config.get_hosts().len() {
            return mismatch("a list of both sockets and hosts needs sslmode=disable");
        }
        // As in libpq, a local socket has no TLS.
        config.ssl_mode(SslMode::Disable);
    } else if config.get_ssl_mode() == SslMode::Prefer
        && config.get_ssl_negotiation() == SslNegotiation::Postgres
    {
        connector = connector.with_fallback(config.get_password().unwrap_or_default());
        config.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
    }
    let client = log_in(config, connector.clone(), disk)?;
    let (token, disk, (canceller, dropped)) =
        (client.cancel_token(), disk.clone(), mpsc::channel());
    std::thread::spawn(move || {
        while dropped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            if disk.cancel.check().is_err() {
                _ = token.cancel_query(connector.clone());
            }
        }
    });
    Ok((client, canceller))
}

/// The library's own limit is only on opening the socket, and a server may fall silent after that.
fn log_in(mut config: postgres::Config, connector: Connector, disk: &Disk) -> Result<Client> {
    let each = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
    let (limit, start) = (each.saturating_mul(config.get_hosts().len() as u32), Instant::now());
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || _ = sender.send(config.connect_timeout(each).connect(connector)));
    while start.elapsed() < limit {
        disk.cancel.check()?;
        if let Ok(client) = outcome.recv_timeout(POLL) {
            return Ok(client?);
        }
    }
    Err(LoadError::Table(format!("the server has not answered within {} s", each.as_secs())))
}

fn unreadable(setting: &str, path: &Path) -> impl FnOnce(pem::Error) -> LoadError {
    move |error| LoadError::Table(format!("cannot read {setting} {}: {error}", path.display()))
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(unreadable(setting, path))
}

/// The certificates that a server's must come from, if it is checked at all.
fn trusted(mode: &str, roots: Option<String>) -> Result<Option<Vec<CertificateDer<'static>>>> {
    match roots.map(PathBuf::from).or_else(|| at_home(".postgresql/root.crt")) {
        Some(path) if path == Path::new("system") => match mode {
            "verify-full" => Ok(Some(rustls_native_certs::load_native_certs().certs)),
            _ => mismatch(
                "anyone can get a certificate that the system trusts, so sslrootcert=system needs sslmode=verify-full",
            ),
        },
        _ if mode == "disable" => Ok(None),
        Some(_) if at_home(".postgresql/root.crl").is_some() => mismatch(
            "~/.postgresql/root.crl lists revoked certificates, which siftload does not support",
        ),
        Some(path) => certificates("sslrootcert", &path).map(Some),
        None if mode.starts_with("verify") => mismatch(
            "there is no certificate to check the server's against; set sslrootcert to a file or to system, or save one as ~/.postgresql/root.crt",
        ),
        None => Ok(None),
    }
}

/// Checks as much of a server's certificate as `sslmode` asks.
#[derive(Debug)]
struct Verifier {
    /// With `None`, the line is encrypted and the server is taken on trust.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Signed = std::result::Result<HandshakeSignatureValid, rustls::Error>;

impl Verifier {
    /// Servers that nobody verifies often have a certificate of the first version, which rustls
    /// cannot read.
    fn unless_unread(&self, certificate: &CertificateDer, outcome: Signed) -> Signed {
        let is_waived = self.trusted.is_none() && ParsedCertificate::try_from(certificate).is_err();
        if is_waived { Ok(HandshakeSignatureValid::assertion()) } else { outcome }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trusted) = &self.trusted {
            let (parsed, mut roots) = (ParsedCertificate::try_from(der)?, RootCertStore::empty());
            roots.add_parsable_certificates(trusted.iter().cloned());
            // A self-signed certificate is trusted by being the one that was given.
            if !trusted.contains(der) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        self.unless_unread(
            certificate,
            verify_tls12_signature(message, certificate, signed, &self.algorithms),
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        self.unless_unread(
            certificate,
            verify_tls13_signature(message, certificate, signed, &self.algorithms),
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
