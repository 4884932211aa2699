//! Taking HTTP connections, for the MCP server and the page.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::error::{Error, Result};

const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Connections that have not shown the token. macOS allows a process 256 open files.
const MAX_STRANGERS: usize = 128;

pub type Response = hyper::Response<BoxBody<Bytes, Infallible>>;

pub trait Service: Send + Sync + 'static {
    /// A connection carries one request, so this limits its body and its answer.
    const TIMEOUT: Duration;

    fn answer(self: Arc<Self>, request: Request<Incoming>, caller: Caller)
    -> impl Future<Output = Response> + Send;
}

#[derive(Clone, Default)]
pub struct Caller(Arc<AtomicBool>);

impl Caller {
    /// It has shown the token, so no newer connection displaces it.
    pub fn admit(&self) {
        self.0.store(true, Relaxed);
    }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Error::environment(format!("cannot start the server: {cause}")))
}

/// The oldest stranger makes room for a new connection, so that idle ones cannot lock clients out.
pub async fn accept(listener: TcpListener, service: Arc<impl Service>) {
    let mut strangers: VecDeque<(JoinHandle<()>, Caller)> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of files, most likely, until a connection ends.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        strangers.retain(|(task, caller)| !task.is_finished() && !caller.0.load(Relaxed));
        if strangers.len() >= MAX_STRANGERS
            && let Some((oldest, _)) = strangers.pop_front()
        {
            oldest.abort();
        }
        let caller = Caller::default();
        strangers.push_back((tokio::spawn(serve(service.clone(), stream, caller.clone())), caller));
        // A request that has already arrived is read before the next connection can displace it.
        tokio::task::yield_now().await;
    }
}

async fn serve<S: Service>(service: Arc<S>, stream: TcpStream, caller: Caller) {
    let service = hyper::service::service_fn(move |request| {
        let answer = service.clone().answer(request, caller.clone());
        async { Ok::<_, Infallible>(answer.await) }
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    _ = tokio::time::timeout(S::TIMEOUT, connection).await;
}

pub fn response(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed());
    *response.status_mut() = status;
    response
}
