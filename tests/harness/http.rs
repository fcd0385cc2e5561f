//! A client of the HTTP API. Every process listens on a free port, which its log gives.

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use super::people::{FIELDS, Person};
use super::{Process, TIMEOUT, World, until};

#[derive(Clone)]
pub struct Api {
    /// Such as http://127.0.0.1:8420.
    pub origin: String,
    entity: String,
    pub token: Option<String>,
    agent: ureq::Agent,
}

pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub text: String,
}

impl Reply {
    /// The body, after checking the status. An error must be a problem document.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        let body: Value = serde_json::from_str(&self.text).unwrap_or_default();
        if status >= 400 {
            assert_eq!(
                (self.header("content-type"), &body["status"]),
                ("application/problem+json", &json!(status))
            );
        }
        body
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Api {
    pub fn at(origin: &str, entity: &str) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        let agent = config.timeout_global(Some(TIMEOUT)).build().into();
        Self { origin: origin.into(), entity: entity.into(), token: None, agent }
    }

    /// Paths that start with `~` are the entity's.
    pub fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> ureq::http::Response<ureq::Body> {
        let path =
            path.strip_prefix('~').map_or(path.to_owned(), |rest| format!("/v1/{}{rest}", self.entity));
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        match body {
            "" => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body).unwrap()),
        }
        .unwrap()
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (head, mut body) = self.open(method, path, headers, body).into_parts();
        Reply { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &[], &body.to_string())
    }
}

impl Process {
    pub fn origin(&self) -> String {
        let find = || Some(self.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned());
        until("the API listens", || find().is_some());
        find().unwrap()
    }
}

impl World {
    /// A client with a new token. Where each service is a process, it starts the API's.
    pub fn api(&mut self, role: &str) -> Api {
        let name = if self.broker_url.is_some() { "api" } else { "run" };
        if self.services.iter().all(|service| service.name != name) {
            self.start_service(name);
        }
        let token = self.onefold(&["token", "create", "--role", role]).succeeds().trim().into();
        Api { token: Some(token), ..Api::at(&self.service(name).origin(), &self.entity) }
    }
}

impl Person {
    /// As the API takes it.
    pub fn body(&self) -> Value {
        let fields = FIELDS.iter().zip(&self.0).map(|((field, _), value)| (field.to_string(), json!(value)));
        json!({ "fields": Value::Object(fields.collect()) })
    }
}
