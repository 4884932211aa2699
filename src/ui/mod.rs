//! `ctx ui`: a page that reads the one view, and runs the same commands as the owner would type.

mod changes;
mod guard;
mod memory;
mod moment;
mod output;
mod plan;
mod review;
mod runs;
mod screen;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use changes::Changes;
use guard::{Guard, Visit};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use moment::Wanted;
use screen::{Order, Screens};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::error::{Error, Result};
use crate::http::{self, Caller, Response, Service};
use crate::store::Location;
use crate::template;

const USUAL_PORT: u16 = 4747;
const MAX_REQUEST_BYTES: usize = 1 << 20;

pub struct Addresses {
    pub page: String,
    /// Leads to the page once. It is for the browser's command line, which other users can read.
    pub ticket: String,
}

struct Page {
    guard: Guard,
    changes: Changes,
    screens: Mutex<Screens>,
}

/// Runs until it is killed. Without a `port` it takes the usual one, or any if that is in use.
pub fn serve(location: Location, port: Option<u16>, ready: impl FnOnce(Addresses) -> Result<()>) -> Result<()> {
    let changes = Changes::watch(&location.open()?)?;
    let screens = Mutex::new(Screens::new(location)?);
    let cannot_listen = |cause: std::io::Error| {
        Error::environment(format!("cannot listen on port {}: {cause}", port.unwrap_or(USUAL_PORT)))
            .hint("`--port 0` takes any that is free")
    };
    http::runtime()?.block_on(async {
        let mut listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(USUAL_PORT))).await;
        if listener.is_err() && port.is_none() {
            listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        }
        let listener = listener.map_err(cannot_listen)?;
        let guard = Guard::new(listener.local_addr().map_err(cannot_listen)?.port())?;
        ready(guard.addresses())?;
        http::accept(listener, Arc::new(Page { guard, changes, screens })).await;
        Ok(())
    })
}

impl Service for Page {
    /// A landing is answered once its gate has run.
    const TIMEOUT: Duration = Duration::from_secs(24 * 3600);

    async fn answer(self: Arc<Self>, request: Request<Incoming>, caller: Caller) -> Response {
        let answer = match self.guard.examine(&request) {
            Visit::Refused(why) => text(StatusCode::FORBIDDEN, why),
            Visit::Forwarded(path) => {
                let mut answer = text(StatusCode::SEE_OTHER, "");
                answer.headers_mut().extend(HeaderValue::from_str(&path).map(|path| (header::LOCATION, path)));
                answer
            }
            Visit::Admitted(path) => {
                caller.admit();
                self.route(&path, request).await.unwrap_or_else(|(status, why)| text(status, &why))
            }
        };
        guard::protect(answer)
    }
}

type Refusal = (StatusCode, String);

impl Page {
    async fn route(self: Arc<Self>, path: &str, request: Request<Incoming>) -> Result<Response, Refusal> {
        let file = |name, kind| typed(template::source(name).unwrap_or_default().into(), kind);
        let reply = match (request.method(), path) {
            (&Method::GET, "") => return Ok(file("ui/page.html", "text/html; charset=utf-8")),
            (&Method::GET, "shared.css") => return Ok(file("report/shared.css", "text/css; charset=utf-8")),
            (&Method::GET, "page.css") => return Ok(file("ui/page.css", "text/css; charset=utf-8")),
            (&Method::GET, "page.js") => return Ok(file("ui/page.js", "text/javascript; charset=utf-8")),
            (&Method::GET, "icon.svg") => return Ok(file("ui/icon.svg", "image/svg+xml")),
            (&Method::POST, "screen") => self.show(read(request).await?).await?,
            (&Method::POST, "action") => self.act(read(request).await?).await?,
            _ => return Err((StatusCode::NOT_FOUND, "There is no such page.".into())),
        };
        Ok(typed(reply.to_string(), "application/json"))
    }

    /// Answers once there is something to show that the browser has not seen.
    async fn show(self: Arc<Self>, wanted: Wanted) -> Result<Value, Refusal> {
        let generation = self.changes.after(wanted.after, wanted.is_live).await;
        let mut reply = off_thread(move || self.screens().render(&wanted)).await?;
        reply["generation"] = generation.into();
        Ok(reply)
    }

    async fn act(self: Arc<Self>, order: Order) -> Result<Value, Refusal> {
        off_thread(move || {
            let command = self.screens().command_for(order);
            match command.and_then(screen::carry_out) {
                Ok((is_done, text)) => json!({ "ok": is_done, "text": text }),
                Err(error) => json!({ "ok": false, "text": screen::describe(&error) }),
            }
        })
        .await
    }

    fn screens(&self) -> std::sync::MutexGuard<'_, Screens> {
        self.screens.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn off_thread(work: impl FnOnce() -> Value + Send + 'static) -> Result<Value, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()))
}

async fn read<T: DeserializeOwned>(request: Request<Incoming>) -> Result<T, Refusal> {
    let body = Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await;
    let body = body.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "A request may have 1 MiB at most.".to_owned()))?;
    serde_json::from_slice(&body.to_bytes()).map_err(|cause| (StatusCode::BAD_REQUEST, cause.to_string()))
}

fn text(status: StatusCode, words: &str) -> Response {
    let mut answer = typed(words.into(), "text/plain; charset=utf-8");
    *answer.status_mut() = status;
    answer
}

fn typed(body: String, kind: &'static str) -> Response {
    let mut answer = http::response(StatusCode::OK, body);
    answer.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    answer
}
