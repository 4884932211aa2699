//! The listed projects over streamable HTTP, behind a bearer token.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, StatusCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::{MAX_MESSAGE_BYTES, Scope, Server};
use crate::error::{Error, Result};
use crate::http::{Caller, Response, Service, accept, response, runtime};
use crate::store::home::Home;

pub struct Hosting {
    /// `HOST:PORT`; a port alone means loopback.
    pub address: String,
    pub token: String,
    /// Browsers at these origins may call. Other clients send no origin.
    pub origins: Vec<String>,
}

struct Host {
    hosting: Hosting,
    service: StreamableHttpService<Server, NeverSessionManager>,
}

/// Runs until it is killed. `ready` is told the address once it listens.
pub fn serve_http(home: Home, hosting: Hosting, ready: impl FnOnce(SocketAddr)) -> Result<()> {
    let port = hosting.address.trim_start_matches(':');
    let address = if port.parse::<u16>().is_ok() { format!("127.0.0.1:{port}") } else { hosting.address.clone() };
    let cannot_listen = |cause: std::io::Error| {
        Error::environment(format!("cannot listen on {address}: {cause}")).hint("give PORT or HOST:PORT")
    };
    let resolved: Vec<SocketAddr> = address.to_socket_addrs().map_err(cannot_listen)?.collect();

    // No sessions, so clients cost nothing between calls. A reverse proxy passes its own host name, and the
    // token already defeats the DNS rebinding against which hosts are checked.
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
    let config = config.disable_allowed_hosts().with_max_request_body_bytes(MAX_MESSAGE_BYTES);
    let server = Server(Arc::new(Scope::Hosted(home)));
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config);
    let served = runtime()?.block_on(async {
        let listener = TcpListener::bind(&resolved[..]).await?;
        ready(listener.local_addr()?);
        accept(listener, Arc::new(Host { hosting, service })).await;
        Ok(())
    });
    served.map_err(cannot_listen)
}

impl Service for Host {
    const TIMEOUT: Duration = Duration::from_secs(120);

    /// Nothing of the body is read before the token is checked.
    async fn answer(self: Arc<Self>, request: Request<Incoming>, caller: Caller) -> Response {
        let headers = request.headers();
        if !headers.get_all(header::ORIGIN).iter().all(|origin| self.allows(origin)) {
            return response(StatusCode::FORBIDDEN, "this origin is not allowed; see --allow-origin\n");
        }
        let origin = headers.get(header::ORIGIN).cloned();
        let mut response = if request.method() == Method::OPTIONS && origin.is_some() {
            preflight(headers)
        } else if self.has_token(headers) {
            caller.admit();
            self.service.handle(request).await
        } else {
            let mut refusal = response(StatusCode::UNAUTHORIZED, "a bearer token is required\n");
            refusal.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            refusal
        };
        response.headers_mut().extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
        response.headers_mut().append(header::VARY, HeaderValue::from_static("Origin"));
        response
    }
}

impl Host {
    fn allows(&self, origin: &HeaderValue) -> bool {
        let mut allowed = self.hosting.origins.iter().map(|allowed| allowed.trim_end_matches('/'));
        allowed.any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        let presented = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| crate::text::strip_prefix_ignoring_case(value.to_str().ok()?, "Bearer "));
        presented.unwrap_or_default().trim().as_bytes().ct_eq(self.hosting.token.as_bytes()).into()
    }
}

/// A browser asks this before it sends the token.
fn preflight(asked: &HeaderMap) -> Response {
    let mut response = response(StatusCode::NO_CONTENT, "");
    let wanted = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.extend(wanted.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
    response
}
