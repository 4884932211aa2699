//! `ctx mcp serve`: the memory as MCP tools and resources. tokio and the SDK stay inside this module.

mod catalogue;
mod http;
mod tools;

use std::sync::Arc;

pub use http::{Hosting, serve_http};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    Resource, ResourceContents, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tools::{Call, with_remark};

use crate::error::{Error, Result};
use crate::http::runtime;
use crate::project::Project;
use crate::store::home::Home;
use crate::store::{Location, Store};

/// Room for the largest entry, however it is escaped in JSON.
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const RESOURCE_PREFIX: &str = "ctx://context/";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    /// For the judge and the planner, whose own read-only modes still call MCP servers.
    ReadOnly,
}

#[derive(Debug, Clone)]
pub struct Local {
    pub location: Location,
    pub home: Option<Home>,
    pub access: Access,
    /// One of a run's agents started the server.
    pub is_inside_run: bool,
}

#[derive(Debug, Clone)]
enum Scope {
    /// The project that the server was started in, with the user's personal store.
    Local(Local),
    /// The listed projects, by name.
    Hosted(Home),
}

#[derive(Debug, Clone)]
struct Server(Arc<Scope>);

/// Until the client closes its end.
pub fn serve_stdio(local: Local) -> Result<()> {
    let runtime = runtime()?;
    let served = runtime.block_on(async {
        let (input, output) = rmcp::transport::stdio();
        let transport = AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_MESSAGE_BYTES);
        match Server(Arc::new(Scope::Local(local))).serve(transport).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|cause| cause.to_string()),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => Err(cause.to_string()),
        }
    });
    served.map_err(|cause| Error::environment(format!("the MCP session failed: {cause}")))
}

impl Scope {
    /// Opened anew for each call, since files and settings change while the server runs.
    fn open(&self, project: Option<&str>) -> Result<(Project, Option<Store>)> {
        let (mut store, global) = match (self, project) {
            (Scope::Local(Local { location, home, .. }), None) => {
                (location.open()?, home.as_ref().and_then(Home::existing_store))
            }
            (Scope::Local(..), Some(_)) => {
                return Err(Error::refused("this server has one project").hint("leave `project` out"));
            }
            (Scope::Hosted(home), name) => (home.open_project(name.unwrap_or_default())?, None),
        };
        // Agents start their servers with a cleaned environment, in which the run's CTX_PLAN is missing.
        if let Some(run) =
            store.site().open_record()?.filter(|run| store.is_project_of(run) && store.site().is_live())
        {
            store.plan = store.absolute(&run.plan);
        }
        let is_inside_run = matches!(self, Scope::Local(Local { is_inside_run: true, .. }));
        Ok((Project::open(store, is_inside_run)?, global))
    }

    fn resource_names(&self) -> Vec<String> {
        let folders = match self {
            Scope::Local(..) => vec![String::new()],
            Scope::Hosted(home) => home.projects().unwrap_or_default().into_keys().map(|name| name + "/").collect(),
        };
        folders
            .iter()
            .flat_map(|folder| tools::resource_names().map(move |name| format!("{folder}{name}")))
            .collect()
    }
}

/// Files are read and locked off the thread that talks to clients.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ErrorData> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_resources().build())
            .with_server_info(Implementation::new("ctx", env!("CARGO_PKG_VERSION")))
            .with_instructions("Project memory. Call ctx_session_start first, and ctx_session_end before you stop.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let is_hosted = matches!(*self.0, Scope::Hosted(_));
        Ok(ListToolsResult::with_all_items(catalogue::TOOLS.iter().map(|tool| tool.describe(is_hosted)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let scope = self.0.clone();
        let tool =
            catalogue::find(&request.name).map_err(|error| ErrorData::invalid_params(error.to_string(), None))?;
        let answer = blocking(move || {
            let mut arguments = tool.check(request.arguments.unwrap_or_default())?;
            if matches!(*scope, Scope::Local(Local { access: Access::ReadOnly, .. })) && tool.writes(&arguments) {
                return Err(Error::refused("this session is read-only, so it cannot change the memory"));
            }
            let (project, global) = scope.open(arguments.remove("project").as_deref())?;
            let view = project.view()?;
            let source = if tool.writes(&arguments) { None } else { view.source() };
            let answer = (tool.run)(&Call { project, store: view.store, global, arguments })?;
            Ok(with_remark(answer, source))
        });
        let result = match answer.await? {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let resource =
            |name: String| Resource::new(format!("{RESOURCE_PREFIX}{name}"), name).with_mime_type("text/markdown");
        Ok(ListResourcesResult::with_all_items(self.0.resource_names().into_iter().map(resource).collect()))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let scope = self.0.clone();
        let uri = request.uri.clone();
        let text = blocking(move || {
            let path = uri
                .strip_prefix(RESOURCE_PREFIX)
                .ok_or(Error::refused(format!("resources start with {RESOURCE_PREFIX}")))?;
            let (project, name) =
                path.split_once('/').map_or((None, path), |(project, name)| (Some(project), name));
            let (project, global) = scope.open(project)?;
            Call { store: project.view()?.store, project, global, arguments: Default::default() }.resource(name)
        });
        let text = text.await?.map_err(|error| ErrorData::resource_not_found(error.to_string(), None))?;
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, request.uri).with_mime_type("text/markdown")])
            .into())
    }
}
