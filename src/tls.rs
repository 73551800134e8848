//! TLS settings for listeners and exporters, read from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier};

use crate::config::{ClientTls, ServerTls};
use crate::logging::warn_seldom;

/// The longest that a changed file goes unnoticed.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{path} holds no {wanted} in PEM form")]
    NotPem { path: PathBuf, wanted: &'static str },
    #[error("{path} holds a certificate that cannot be trusted as an authority: {cause}")]
    Authority { path: PathBuf, cause: String },
    #[error("the key in {key_file} cannot be used with the certificate in {cert_file}: {cause}")]
    Identity { cert_file: PathBuf, key_file: PathBuf, cause: Box<rustls::Error> },
    #[error("this system has no root certificates: install them (ca-certificates), or set tls.ca_file")]
    NoSystemRoots,
    #[error("cannot set up TLS: {0}")]
    Provider(#[from] rustls::Error),
}

type Build<Config> = Box<dyn Fn() -> Result<Arc<Config>, TlsError> + Send + Sync>;

/// Settings that are made again when their files change, as when a certificate is renewed in place.
pub struct Renewed<Config> {
    files: Vec<PathBuf>,
    build: Build<Config>,
    state: Mutex<Built<Config>>,
}

struct Built<Config> {
    config: Arc<Config>,
    /// Of each file. Its time would not do, since a swapped symlink may bring an older one.
    checksums: Vec<Option<u32>>,
    looked: Instant,
}

fn checksums(files: &[PathBuf]) -> Vec<Option<u32>> {
    // A pipe can be read only once.
    files.iter().map(|file| Some(crc32fast::hash(&file.is_file().then(|| std::fs::read(file).ok())??))).collect()
}

impl<Config> Built<Config> {
    fn new(files: &[PathBuf], build: &Build<Config>) -> Result<Self, TlsError> {
        // Taken first, so that a change during the build is noticed next time.
        let checksums = checksums(files);
        Ok(Self { config: build()?, checksums, looked: Instant::now() })
    }
}

impl<Config> Renewed<Config> {
    pub fn new(
        files: Vec<PathBuf>,
        build: impl Fn() -> Result<Arc<Config>, TlsError> + Send + Sync + 'static,
    ) -> Result<Self, TlsError> {
        let build: Build<Config> = Box::new(build);
        Ok(Self { state: Mutex::new(Built::new(&files, &build)?), files, build })
    }

    pub fn renew(&self) -> Result<(), TlsError> {
        *self.state.lock() = Built::new(&self.files, &self.build)?;
        Ok(())
    }

    /// The last that could be made: a certificate and its key are seldom replaced at the same instant.
    pub fn current(&self) -> Arc<Config> {
        let state = &mut *self.state.lock();
        if state.looked.elapsed() >= LOOK_EVERY {
            state.looked = Instant::now();
            if checksums(&self.files) != state.checksums {
                match Built::new(&self.files, &self.build) {
                    Ok(built) => {
                        *state = built;
                        tracing::info!("TLS files have changed, and are in use: {:?}", self.files);
                    }
                    Err(error) => warn_seldom!("TLS files have changed, but the earlier ones stay in use: {error}"),
                }
            }
        }
        state.config.clone()
    }
}

impl ServerTls {
    pub fn files(&self) -> Vec<PathBuf> {
        [&self.cert_file, &self.key_file].into_iter().chain(&self.client_ca_file).cloned().collect()
    }
}

impl ClientTls {
    pub fn files(&self) -> Vec<PathBuf> {
        self.identity.iter().flat_map(|(cert, key)| [cert, key]).chain(&self.ca_file).cloned().collect()
    }
}

/// Offers HTTP/2 and HTTP/1.1. With `client_ca_file`, a client must show a certificate from that authority.
pub fn server_config(tls: &ServerTls) -> Result<Arc<ServerConfig>, TlsError> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match tls.client_ca_file.as_deref() {
        None => builder.with_no_client_auth(),
        Some(path) => builder.with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(Arc::new(authorities(path)?), provider())
                .build()
                .map_err(|cause| TlsError::Authority { path: path.into(), cause: cause.to_string() })?,
        ),
    };
    let mut config = with_identity(&tls.cert_file, &tls.key_file, |chain, key| builder.with_single_cert(chain, key))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// Trusts `ca_file`, or else the system's roots. The protocols to offer are left to the caller.
pub fn client_config(tls: &ClientTls) -> Result<ClientConfig, TlsError> {
    let roots = tls.ca_file.as_deref().map_or_else(system_roots, authorities)?;
    let builder = client_builder()?.with_root_certificates(roots);
    match &tls.identity {
        None => Ok(builder.with_no_client_auth()),
        Some((cert_file, key_file)) => {
            with_identity(cert_file, key_file, |chain, key| builder.with_client_auth_cert(chain, key))
        }
    }
}

/// A proxy may have its certificate from either `ca_file` or a public authority, and is shown none.
pub fn proxy_config(tls: &ClientTls) -> Result<ClientConfig, TlsError> {
    let mut roots = tls.ca_file.as_deref().map_or_else(system_roots, authorities)?;
    if tls.ca_file.is_some() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    Ok(client_builder()?.with_root_certificates(roots).with_no_client_auth())
}

/// For a client that only speaks plain text: it reads no file and trusts nobody.
pub fn unused_client_config() -> Result<ClientConfig, TlsError> {
    Ok(client_builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with only a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// For libraries that build their own TLS settings.
pub fn install_provider() {
    // It fails only when one is installed already.
    let _ = Arc::unwrap_or_clone(provider()).install_default();
}

fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

fn with_identity<Config>(
    cert_file: &Path,
    key_file: &Path,
    build: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<Config, rustls::Error>,
) -> Result<Config, TlsError> {
    let chain = certificates(cert_file)?;
    let key = read_pem(key_file, "unencrypted private key", PrivateKeyDer::from_pem_slice)?;
    build(chain, key).map_err(|cause| TlsError::Identity {
        cert_file: cert_file.into(),
        key_file: key_file.into(),
        cause: cause.into(),
    })
}

fn system_roots() -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() { Err(TlsError::NoSystemRoots) } else { Ok(roots) }
}

fn authorities(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(|cause| TlsError::Authority { path: path.into(), cause: cause.to_string() })?;
    }
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    read_pem(path, "certificate", |text| {
        let chain = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>()?;
        if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) }
    })
}

fn read_pem<T>(
    path: &Path,
    wanted: &'static str,
    parse: impl FnOnce(&[u8]) -> Result<T, pem::Error>,
) -> Result<T, TlsError> {
    let bytes = std::fs::read(path).map_err(|cause| TlsError::Read { path: path.into(), cause })?;
    // The parser's own errors may quote a line of a key.
    parse(bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes))
        .map_err(|_| TlsError::NotPem { path: path.into(), wanted })
}
