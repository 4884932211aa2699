//! Requests straight to a server, with a token.

use std::io::Read;
use std::sync::Arc;

use serde_json::Value;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

use super::api::{MOST_BYTES, Reply, TIMEOUT, Transport};
use crate::error::{Error, Kind, Result};
use crate::secret::redact;

pub struct Https {
    agent: ureq::Agent,
    site: String,
    token: Option<String>,
}

impl Https {
    pub fn new(site: &str, token: Option<String>) -> Https {
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange; the provider with that takes minutes to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_global(Some(TIMEOUT));
        Https { agent: config.build().into(), site: site.to_owned(), token }
    }

    fn exchange(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply, ureq::Error> {
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}/{path}", self.site));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("token {token}"));
        }
        let answer = match body {
            Some(body) => {
                self.agent.run(request.header("content-type", "application/json").body(body.to_string())?)
            }
            None => self.agent.run(request.body(())?),
        };
        let (head, body) = answer?.into_parts();
        let mut bytes = Vec::new();
        body.into_reader().take(MOST_BYTES as u64).read_to_end(&mut bytes)?;
        let headers = head
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        Ok(Reply {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: String::from_utf8_lossy(&bytes).into_owned(),
        })
    }
}

impl Transport for Https {
    fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply> {
        self.exchange(method, path, body)
            .map_err(|cause| Error::new(Kind::Unreachable, redact(&format!("cannot reach {}: {cause}", self.site))))
    }
}
