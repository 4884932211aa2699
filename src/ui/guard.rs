//! Who may reach the page. It can run commands, and any web site can send a browser to a loopback port.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hyper::header::{self, HeaderValue};
use hyper::{Method, Request};
use subtle::ConstantTimeEq;

use super::Addresses;
use crate::error::{During, Result};
use crate::http::Response;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    // The token is in the address. With `no-referrer`, some browsers would also blank the origin of a POST.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    port: u16,
    /// The first part of every path. A cookie would be sent to every other port of the machine too.
    token: String,
    ticket: String,
    is_ticket_used: AtomicBool,
}

pub enum Visit {
    /// With the path after the token.
    Admitted(String),
    Forwarded(String),
    Refused(&'static str),
}

impl Guard {
    pub fn new(port: u16) -> Result<Guard> {
        Ok(Guard { port, token: random_word()?, ticket: random_word()?, is_ticket_used: AtomicBool::new(false) })
    }

    pub fn addresses(&self) -> Addresses {
        let address = |word| format!("http://127.0.0.1:{}/{word}/", self.port);
        Addresses { page: address(&self.token), ticket: address(&self.ticket) }
    }

    pub fn examine<B>(&self, request: &Request<B>) -> Visit {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(header::HOST).unwrap_or_default();
        // A name that an attacker has pointed at loopback would pass the check of the origin.
        if !["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port)) {
            return Visit::Refused("This page answers only to its own address.");
        }
        let is_origin_right = match header(header::ORIGIN) {
            Some(origin) => origin.strip_prefix("http://") == Some(host),
            None => request.method() == Method::GET,
        };
        if !is_origin_right {
            return Visit::Refused("This page takes requests only from itself.");
        }
        let path = request.uri().path().trim_start_matches('/');
        let (word, rest) = path.split_once('/').map_or((path, None), |(word, rest)| (word, Some(rest)));
        let is = |secret: &str| bool::from(word.as_bytes().ct_eq(secret.as_bytes()));
        match rest {
            Some(rest) if is(&self.token) => Visit::Admitted(rest.into()),
            _ if is(&self.token) || (is(&self.ticket) && !self.is_ticket_used.swap(true, Relaxed)) => {
                Visit::Forwarded(format!("/{}/", self.token))
            }
            _ => Visit::Refused("Open the address that `ctx ui` has printed. It is a new one at each start."),
        }
    }
}

pub fn protect(mut answer: Response) -> Response {
    for (name, value) in HEADERS {
        answer.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    answer
}

fn random_word() -> Result<String> {
    let source = Path::new("/dev/urandom");
    let mut bytes = [0; 16];
    std::fs::File::open(source).and_then(|mut file| file.read_exact(&mut bytes)).during("read", source)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
