//! The OpenAPI 3.1 document, from the list of operations, their types, and the config's fields.

use onefold_model::API_SOURCE;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::desk::Desk;
use crate::problem::{self, Problem};
use crate::tokens::Role;

type Describe = fn(&mut SchemaGenerator) -> Schema;

const SCHEMAS: &str = "#/components/schemas/";

pub struct Operation {
    name: &'static str,
    pub role: Role,
    method: &'static str,
    /// As the router writes it, from the entity's base.
    pub path: &'static str,
    summary: &'static str,
    query: Option<Describe>,
    body: Option<Describe>,
    headers: Vec<(&'static str, &'static str)>,
    answers: Vec<(u16, &'static str, Content)>,
    refusals: Vec<u16>,
}

enum Content {
    Empty,
    Json(Describe),
    Events,
}

impl Operation {
    /// `route` is the method, a space and the path.
    pub fn new(name: &'static str, role: Role, route: &'static str, summary: &'static str) -> Self {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let mut refusals = vec![400, 401, 429, 503];
        refusals.extend((role > Role::Reader).then_some(403));
        refusals.extend(path.contains('{').then_some(404));
        let (query, body, headers, answers) = Default::default();
        Self { name, role, method, path, summary, query, body, headers, answers, refusals }
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }.refuses(413).refuses(422)
    }

    pub fn header(mut self, name: &'static str, description: &'static str) -> Self {
        self.headers.push((name, description));
        self
    }

    pub fn gives<T: JsonSchema>(mut self, status: u16, description: &'static str) -> Self {
        self.answers.push((status, description, Content::Json(SchemaGenerator::subschema_for::<T>)));
        self
    }

    pub fn or_empty(mut self, status: u16, description: &'static str) -> Self {
        self.answers.push((status, description, Content::Empty));
        self
    }

    pub fn streams(mut self, description: &'static str) -> Self {
        self.answers.push((200, description, Content::Events));
        self
    }

    pub fn refuses(mut self, status: u16) -> Self {
        self.refusals.push(status);
        self
    }

    fn parameters(&self, reading: &mut SchemaGenerator) -> Vec<Value> {
        let mut parameters = Vec::new();
        for name in self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
            let schema = match name {
                "id" | "item" => json!({"type": "integer", "format": "int64", "minimum": 1}),
                "source" => json!({"$ref": "#/$defs/SourceName"}),
                _ => json!({"type": "string", "minLength": 1}),
            };
            parameters.push(json!({"name": name.trim_start_matches('*'), "in": "path", "required": true, "schema": schema}));
        }
        let query = self.query.map(|describe| describe(reading).to_value()).unwrap_or_default();
        for (name, schema) in query["properties"].as_object().into_iter().flatten() {
            // A parameter is left out, and never null.
            let mut schema = schema.clone();
            if let Some(kind) = schema["type"].get(0).cloned() {
                schema["type"] = kind;
            }
            let description = schema["description"].as_str().unwrap_or_default();
            parameters
                .push(json!({"name": name, "in": "query", "description": description, "schema": schema}));
        }
        for (name, description) in &self.headers {
            parameters.push(json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}}));
        }
        parameters
    }

    fn responses(&self, writing: &mut SchemaGenerator) -> Map<String, Value> {
        let mut responses = Map::new();
        for (status, description, content) in &self.answers {
            let content = match content {
                Content::Empty => json!({}),
                Content::Json(describe) => json!({"application/json": {"schema": describe(writing)}}),
                Content::Events => json!({"text/event-stream": {"schema": {"type": "string"}}}),
            };
            responses.insert(status.to_string(), json!({"description": description, "content": content}));
        }
        for &status in &self.refusals {
            let content = json!({problem::MEDIA_TYPE: {"schema": {"$ref": format!("{SCHEMAS}Problem")}}});
            responses.insert(status.to_string(), json!({"description": refusal(status), "content": content}));
        }
        responses
    }
}

fn refusal(status: u16) -> &'static str {
    match status {
        400 => "The request cannot be read",
        401 => "The token is missing, unknown, expired or revoked",
        403 => "The token's role is too low",
        404 => "There is no such record",
        409 => "It is stale, or contradicts a decision",
        412 => "The record is no longer at that version",
        413 => "The body is over 2 MiB",
        422 => "A field or a value is wrong",
        429 => "The token has made too many requests",
        _ => "A service or a server is away. Try again",
    }
}

/// The schemas that depend on the config.
fn own_schemas(desk: &Desk) -> [(&'static str, Value); 3] {
    let properties = |types: Value| -> Map<String, Value> {
        let fields = desk.entity.fields.iter();
        fields.map(|field| (field.name.clone(), json!({"type": types, "description": field.kind}))).collect()
    };
    let (given, held) =
        (properties(json!(["string", "number", "boolean", "null"])), properties(json!(["string", "null"])));
    let sources = desk.app.config.sources_of(&desk.entity.name).map(|source| source.name.as_str());
    [
        (
            "Fields",
            json!({"type": "object", "properties": given, "minProperties": 1, "additionalProperties": false}),
        ),
        (
            "Values",
            json!({"type": "object", "required": held.keys().collect::<Vec<_>>(), "properties": held}),
        ),
        ("SourceName", json!({"type": "string", "enum": sources.chain([API_SOURCE]).collect::<Vec<_>>()})),
    ]
}

/// Points references at the components whose names have this prefix.
fn rehome(value: &mut Value, prefix: &str) {
    match value {
        Value::String(text) if text.starts_with("#/$defs/") => {
            *text = text.replace("#/$defs/", &format!("{SCHEMAS}{prefix}"))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rehome(item, prefix)),
        Value::Object(entries) => entries.values_mut().for_each(|entry| rehome(entry, prefix)),
        _ => {}
    }
}

#[derive(Default)]
pub struct Document {
    paths: Value,
    schemas: Value,
}

impl Document {
    /// Each entity has schemas of its own, since they hold its fields.
    pub fn add(&mut self, base: &str, desk: Option<&Desk>, operations: &[Operation]) {
        let prefix = desk.map(|desk| format!("{}.", desk.slug.replace('%', ""))).unwrap_or_default();
        let mut reading = SchemaSettings::draft2020_12().into_generator();
        let mut writing = SchemaSettings::draft2020_12().for_serialize().into_generator();
        for operation in operations {
            let mut described = json!({
                "operationId": format!("{prefix}{}", operation.name),
                "summary": operation.summary,
                "description": format!("Needs the role `{}`, or a higher one.", operation.role),
                "tags": [desk.map_or("operations", |desk| &desk.entity.name)],
                "x-role": operation.role.name(),
                "parameters": operation.parameters(&mut reading),
                "responses": operation.responses(&mut writing),
            });
            if let Some(describe) = operation.body {
                described["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": describe(&mut reading)}}});
            }
            rehome(&mut described, &prefix);
            self.paths[format!("{base}{}", operation.path.replace('*', ""))]
                [operation.method.to_lowercase()] = described;
        }
        let own = desk.into_iter().flat_map(own_schemas).map(|(name, schema)| (name.to_owned(), schema));
        for (name, mut schema) in
            reading.take_definitions(true).into_iter().chain(writing.take_definitions(true)).chain(own)
        {
            rehome(&mut schema, &prefix);
            self.schemas[format!("{prefix}{name}")] = schema;
        }
    }

    pub fn finish(mut self) -> Value {
        self.schemas["Problem"] = Problem::json_schema(&mut SchemaGenerator::default()).to_value();
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Onefold", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": self.schemas},
        })
    }
}
