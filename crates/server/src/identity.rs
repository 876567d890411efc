//! The hub's key and its certificate.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use agentmoot_crypto::{Fingerprint, SecretKey};
use agentmoot_hub::Db;
use agentmoot_protocol::{Code, Error, Name, Result};
use agentmoot_team::HubAddress;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{NoServerSessionStorage, ParsedCertificate};
use tokio_rustls::TlsAcceptor;

/// Made once and kept in the store, so that every node and every restart is the same hub.
pub struct Identity {
    pub key: SecretKey,
    pub self_signed: Certificate,
}

impl Identity {
    pub fn load(db: &Db) -> Result<Self> {
        let sql = "SELECT secret_key, certificate, certificate_key FROM hub";
        let Some((key, certificate, certificate_key)) = db.one::<(String, Vec<u8>, Vec<u8>)>(sql, &[])? else {
            let made = rcgen::generate_simple_self_signed(["moot".into()]).map_err(Error::internal)?;
            db.run(
                "INSERT INTO hub (id, secret_key, certificate, certificate_key) VALUES (1, ?1, ?2, ?3)
                 ON CONFLICT DO NOTHING",
                &[&*SecretKey::generate().reveal(), &made.cert.der().to_vec(), &made.signing_key.serialize_der()],
            )?;
            return Self::load(db);
        };
        Ok(Self {
            key: SecretKey::read(&key).ok_or_else(|| Error::internal("the hub's key is damaged"))?,
            self_signed: Certificate {
                chain: vec![certificate.into()],
                key: PrivateKeyDer::Pkcs8(certificate_key.into()),
            },
        })
    }
}

/// The secret of the invitation to found a mesh.
pub fn founding_secret(hub: &SecretKey, mesh: &Name) -> [u8; 16] {
    hub.secret_for(format!("found {mesh}").as_bytes())
}

pub struct Certificate {
    /// Never empty.
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl Certificate {
    pub fn read(chain: &Path, key: &Path) -> Result<Self> {
        let unfit = |path: &Path, cause: &dyn Display| {
            let hint = "Give the certificate chain and its private key as PEM files.";
            Code::InvalidInput.error(format!("could not use {}: {cause}", path.display()), hint)
        };
        let all = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let all = all.map_err(|cause| unfit(chain, &cause))?;
        if all.is_empty() {
            return Err(unfit(chain, &"it holds no certificate"));
        }
        Ok(Self { chain: all, key: PrivateKeyDer::from_pem_file(key).map_err(|cause| unfit(key, &cause))? })
    }

    pub fn pin(&self) -> Fingerprint {
        HubAddress::fingerprint_of(&self.chain[0])
    }

    pub fn is_for(&self, host: &str) -> bool {
        let both = ParsedCertificate::try_from(&self.chain[0]).ok().zip(ServerName::try_from(host).ok());
        both.is_some_and(|(certificate, host)| rustls::client::verify_server_name(&certificate, &host).is_ok())
    }

    pub fn acceptor(self) -> Result<TlsAcceptor> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter than aws-lc")]
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?;
        let mut config = builder.with_no_client_auth().with_single_cert(self.chain, self.key).map_err(|cause| {
            Code::InvalidInput
                .error(format!("could not use the certificate: {cause}"), "Check that --tls-key is its key.")
        })?;
        // Links last long, so resuming one would save little.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Arc::new(config).into())
    }
}
