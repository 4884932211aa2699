//! `ctx mcp serve`

use std::path::PathBuf;

use clap::Subcommand;

use super::context::{Context, variable};
use super::out;
use crate::error::{Error, Exit, Result};
use crate::mcp::{self, Access, Hosting};
use crate::run::env;
use crate::store::file;

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum McpCommand {
    /// Serve this project on stdio, or all listed projects over HTTP
    #[command(
        after_help = "Examples:\n  ctx mcp serve\n  CTX_MCP_TOKEN=$(openssl rand -hex 32) ctx mcp serve --http 8765"
    )]
    Serve {
        /// Listen on PORT, on loopback, or on HOST:PORT
        #[arg(long, value_name = "ADDR")]
        http: Option<String>,
        /// The file that holds the bearer token [default: CTX_MCP_TOKEN]
        #[arg(long, value_name = "FILE", requires = "http")]
        token_file: Option<PathBuf>,
        /// Accept browsers at this origin, as in https://app.example.com (repeatable)
        #[arg(long, value_name = "ORIGIN", requires = "http")]
        allow_origin: Vec<String>,
    },
}

impl McpCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let McpCommand::Serve { http, token_file, allow_origin } = self;
        let Some(address) = http else {
            let access = if env::is_below_reader() { Access::ReadOnly } else { Access::ReadWrite };
            return mcp::serve_stdio(crate::mcp::Local {
                location: context.location.clone(),
                home: context.home().ok(),
                access,
                is_inside_run: crate::run::env::is_below_run(),
            })
            .map(|()| Exit::Success);
        };
        let token = token_file
            .map(|path| file::read_required(&path))
            .transpose()?
            .or_else(|| variable("CTX_MCP_TOKEN"))
            .unwrap_or_default();
        let token = token.trim_start_matches('\u{feff}').trim().to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::usage("--http needs a bearer token: one word of ASCII")
                .hint("set CTX_MCP_TOKEN, or give --token-file"));
        }
        if token.len() < 16 {
            out::warning("the token is short enough to guess; `openssl rand -hex 32` makes a good one");
        }
        let served = mcp::serve_http(
            context.home()?,
            Hosting { address, token, origins: allow_origin },
            |address| {
                out::diagnostic(out::GOOD, "listening on ", format!("http://{address}/mcp"));
                if !address.ip().is_loopback() {
                    out::warning(
                        "this address is open to the network without TLS; put a reverse proxy in front of loopback instead",
                    );
                }
            },
        );
        served.map(|()| Exit::Success)
    }
}
