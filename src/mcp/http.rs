//! The listed projects over streamable HTTP, behind a bearer token.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;

use super::{Scope, Server, runtime};
use crate::error::{Error, Result};
use crate::store::home::Home;

/// Room for the largest entry, however it is escaped in JSON.
const MAX_BODY_BYTES: usize = 4 << 20;

pub struct Hosting {
    /// `HOST:PORT`; a port alone means loopback.
    pub address: String,
    pub token: String,
    /// Browsers at these origins may call. Other clients send no origin.
    pub origins: Vec<String>,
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
    let config = config.disable_allowed_hosts().with_max_request_body_bytes(MAX_BODY_BYTES);
    let server = Server(Arc::new(Scope::Hosted(home)));
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config);
    let router = axum::Router::new()
        .fallback_service(service)
        .layer(axum::middleware::from_fn_with_state(Arc::new(hosting), guard));
    let served = runtime()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(&resolved[..]).await?;
        ready(listener.local_addr()?);
        axum::serve(listener, router).await
    });
    served.map_err(cannot_listen)
}

/// Before any of the body is read.
async fn guard(State(hosting): State<Arc<Hosting>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_allowed = |origin: &header::HeaderValue| {
        hosting
            .origins
            .iter()
            .any(|allowed| allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    };
    if !headers.get_all(header::ORIGIN).iter().all(is_allowed) {
        return (StatusCode::FORBIDDEN, "this origin is not allowed; see --allow-origin\n").into_response();
    }
    let presented = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| crate::text::strip_prefix_ignoring_case(value.to_str().ok()?, "Bearer "));
    if !bool::from(presented.unwrap_or_default().trim().as_bytes().ct_eq(hosting.token.as_bytes())) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], "a bearer token is required\n")
            .into_response();
    }
    next.run(request).await
}
