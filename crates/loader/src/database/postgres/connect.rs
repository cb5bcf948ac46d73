//! Reaches a server, with libpq's meanings for `sslmode`.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use postgres::config::SslMode;
use postgres::{Client, Config};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::PostgresUrl;
use crate::error::{LoadError, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

fn decoded(text: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy()
}

pub(super) fn connect(url: &PostgresUrl) -> Result<Client> {
    let (tls, plain): (Vec<_>, Vec<_>) =
        url.parameters.iter().partition(|(name, _)| name.starts_with("ssl"));
    let query = Vec::from_iter(
        plain.iter().map(|(name, value)| format!("{name}={}", value.replace('@', "%40"))),
    )
    .join("&");
    let mut config: Config =
        format!("postgresql://{}?{query}", url.place).trim_end_matches('?').parse()?;
    let variable = |name: &str| std::env::var(format!("PG{}", name.to_uppercase())).ok();
    let setting = |name: &str| {
        let given = tls.iter().rfind(|(other, _)| other == name);
        given.map(|(_, value)| decoded(value).into_owned()).or_else(|| variable(name))
    };
    if let Some(password) = url
        .password
        .as_deref()
        .map(|own| decoded(own).into_owned())
        .or_else(|| variable("password"))
    {
        config.password(password);
    }
    if let Some(user) = variable("user").filter(|_| config.get_user().is_none()) {
        config.user(&user);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name("siftload");
    }
    let (mode, roots) = (setting("sslmode"), setting("sslrootcert"));
    let mode = mode.as_deref().unwrap_or(if roots.as_deref() == Some("system") {
        "verify-full"
    } else {
        "prefer"
    });
    config.ssl_mode(match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            return Err(LoadError::Mismatch(
                "sslmode is disable, prefer, require, verify-ca or verify-full".into(),
            ));
        }
    });
    let trusted = match roots.as_deref() {
        _ if mode == "disable" => None,
        Some("system") | None if mode.starts_with("verify") => {
            Some(rustls_native_certs::load_native_certs().certs)
        }
        Some("system") | None => None,
        Some(path) => {
            Some(CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(
                |error| LoadError::Table(format!("cannot read sslrootcert {path}: {error}")),
            )?)
        }
    };
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier {
        trusted,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| LoadError::Table(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok(config.connect(MakeRustlsConnect::new(tls))?)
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
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trusted) = &self.trusted {
            let (parsed, mut roots) = (ParsedCertificate::try_from(own)?, RootCertStore::empty());
            roots.add_parsable_certificates(trusted.iter().cloned());
            // A self-signed certificate is trusted by being the one that was given.
            if !trusted.contains(own) {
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
