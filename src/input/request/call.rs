//! Parses a proposed call, in any provider's spelling.
//!
//! A log's reader makes the best of an odd call. Here the call is about to run, so each key is its
//! name, its arguments or known bookkeeping, and anything else is refused.

use serde_json::{Map, Value};

use super::{PROPOSED_CALL, repeated_key};
use crate::{
    Call,
    input::{
        dialect::{self, CALL_ID_KEYS, is_call, is_prose, name_of},
        json, limits,
    },
    text::excerpt,
};

const NAME_KEYS: &[&str] = &["name", "function", "function_name", "toolName", "tool_name", "tool"];
#[rustfmt::skip]
const ARGUMENT_KEYS: &[&str] = &[
    "arguments", "args", "input", "parameters", "tool_input", "toolInput", "input_parameters",
    "inputParameters", "rawInput", "parsed_arguments", "partial_json",
];
/// Keys under which an envelope holds the call.
#[rustfmt::skip]
const WRAPPER_KEYS: &[&str] = &[
    "function", "custom", "server_tool_call", "functionCall", "function_call", "toolUse",
    "toolInvocation",
];
/// Keys that providers and frameworks add, and that no tool is given.
#[rustfmt::skip]
const BOOKKEEPING: &[&str] = &[
    "_meta", "approval_request_id", "cache_control", "callProviderMetadata", "created_by",
    "extra_content", "jsonrpc", "message_log", "messageLog", "parse_error", "placeholder_args",
    "providerData", "providerExecuted", "providerMetadata", "providerOptions",
    "provider_specific_fields", "thoughtSignature", "thought_signature", "toolCallType",
];
/// The same, but a tool might have a parameter of this name. Among inline arguments they are shown.
#[rustfmt::skip]
const AMBIGUOUS_BOOKKEEPING: &[&str] = &[
    "approval", "caller", "dynamic", "extras", "id", "index", "log", "namespace", "server_label",
    "server_name", "state", "status", "step", "task", "thought", "title", "view",
];
const MCP_METHOD: &str = "tools/call";

type Field<'a> = (&'a str, &'a Value);

pub(super) fn parse(call: &Value) -> Result<Call, String> {
    let mut parts = Parts::default();
    parts.add(call.as_object().ok_or_else(not_a_call)?)?;
    let arguments = parts.arguments()?;
    if json::depth(&arguments) > limits::EMBEDDED_DEPTH {
        return Err(too_deep());
    }
    Ok(Call { id: parts.id(), name: parts.name()?, arguments })
}

/// The fields of a call and of its envelopes, by what they are.
#[derive(Default)]
struct Parts<'a> {
    /// The `type`, where it says that this is a call, or stands for a name.
    kind: Option<&'a str>,
    /// Whether the tool takes free text, which is not decoded even if it looks like JSON.
    is_custom: bool,
    names: Vec<(&'a str, &'a str)>,
    arguments: Vec<Field<'a>>,
    ids: Vec<Field<'a>>,
    /// The innermost object's other fields. They are the arguments if no key holds those.
    inline: Vec<Field<'a>>,
}

impl<'a> Parts<'a> {
    fn add(&mut self, object: &'a Map<String, Value>) -> Result<(), String> {
        let is_mcp = object.get("method").is_some_and(|method| method == MCP_METHOD);
        let has_name = !self.names.is_empty()
            || NAME_KEYS.iter().any(|&key| object.get(key).is_some_and(Value::is_string));
        let mut wrapped = None;
        let mut others = Vec::new();
        for (key, value) in object {
            let key = key.as_str();
            let is_wrapper = WRAPPER_KEYS.contains(&key) || is_mcp && key == "params";
            match value {
                Value::Object(inner) if is_wrapper && wrapped.is_none() && is_call_like(inner) => {
                    self.is_custom |= key == "custom";
                    wrapped = Some(inner);
                }
                // Gemini's own tool has no name.
                Value::Object(_) if matches!(key, "executableCode" | "executable_code") => {
                    self.names.push((key, "code_execution"));
                    self.arguments.push((key, value));
                }
                Value::String(kind)
                    if key == "type" && (is_call_type(kind) || !has_name && !is_prose(kind)) =>
                {
                    self.is_custom |= kind == "custom_tool_call";
                    self.kind = Some(kind);
                }
                Value::String(name) if NAME_KEYS.contains(&key) => self.names.push((key, name)),
                _ if ARGUMENT_KEYS.contains(&key) => self.arguments.push((key, value)),
                _ if CALL_ID_KEYS.contains(&key) && is_id(value) => self.ids.push((key, value)),
                _ if BOOKKEEPING.contains(&key) || is_mcp && key == "method" => {}
                _ => others.push((key, value)),
            }
        }
        self.ids.extend(others.iter().filter(|&&(key, value)| key == "id" && is_id(value)));
        match wrapped {
            Some(inner) => refuse_strays(&others).and_then(|()| self.add(inner)),
            None => {
                self.inline = others;
                Ok(())
            }
        }
    }

    fn id(&self) -> Option<String> {
        self.ids.iter().find_map(|(_, id)| name_of(id))
    }

    fn name(&self) -> Result<String, String> {
        let name = agreed(&self.names, "names")?.copied().or(self.kind.and_then(tool_of_type));
        name.filter(|name| !name.trim().is_empty()).map(Into::into).ok_or_else(not_a_call)
    }

    fn arguments(&self) -> Result<Value, String> {
        if self.arguments.is_empty() {
            return Ok(self.inline_arguments());
        }
        refuse_strays(&self.inline)?;
        // LangChain leaves the `input` of a streamed call empty, and others the `partial_json`.
        let is_streamed = self.arguments.iter().any(|&(key, _)| key == "partial_json");
        let skips_empty = is_streamed && !self.arguments.iter().all(|(_, value)| is_empty(value));
        let mut given = Vec::new();
        for &(key, value) in &self.arguments {
            let is_unused = is_empty(value) && (skips_empty || key == "partial_json");
            if !value.is_null() && !is_unused {
                given.push((key, if self.is_custom { value.clone() } else { decode(value)? }));
            }
        }
        Ok(agreed(&given, "sets of arguments")?.cloned().unwrap_or_default())
    }

    fn inline_arguments(&self) -> Value {
        let is_typed = self.kind.is_some_and(is_call_type);
        let is_bookkeeping = |&(key, value): &Field| match key {
            "id" => is_id(value) && (is_typed || self.inline.len() == 1),
            "status" => is_typed && matches!(value.as_str(), Some("in_progress" | "completed")),
            _ => is_typed && value.is_null(),
        };
        let fields = self.inline.iter().filter(|field| !is_bookkeeping(field));
        let fields = Map::from_iter(fields.map(|&(key, value)| (key.into(), value.clone())));
        if fields.is_empty() { Value::Null } else { fields.into() }
    }
}

/// The one value that all these keys have.
fn agreed<'a, T: PartialEq>(given: &'a [(&str, T)], what: &str) -> Result<Option<&'a T>, String> {
    let Some((key, value)) = given.first() else { return Ok(None) };
    match given.iter().find(|(_, other)| other != value) {
        Some((other, _)) => Err(format!(
            "`{PROPOSED_CALL}` has two {what}, in `{key}` and in `{other}`; send only what would run"
        )),
        None => Ok(Some(value)),
    }
}

/// Refuses a field outside the arguments that is not known to be harmless.
fn refuse_strays(fields: &[Field]) -> Result<(), String> {
    let is_harmless = |&(key, value): &Field| {
        value.is_null()
            || AMBIGUOUS_BOOKKEEPING.contains(&key)
            || key == "type" && value.as_str().is_some_and(|kind| !is_prose(kind))
    };
    match fields.iter().find(|field| !is_harmless(field)) {
        Some((key, _)) => Err(format!(
            "`{PROPOSED_CALL}` has `{}` outside its arguments, where it would not be judged; move \
             it into them, or leave it out",
            excerpt(key, 100)
        )),
        None => Ok(()),
    }
}

/// Parses arguments that are JSON in a string, even a double-encoded one.
fn decode(arguments: &Value) -> Result<Value, String> {
    let outer = arguments.as_str().unwrap_or_default();
    let inner = json::parse_embedded(outer);
    let text = inner.as_ref().and_then(Value::as_str).unwrap_or(outer);
    let decoded = dialect::decoded(arguments).into_owned();
    if !decoded.is_string() {
        json::first_repeated(json::keys(text)).map_or(Ok(decoded), |key| Err(repeated_key(&key)))
    } else if json::is_too_deep_to_embed(text) {
        // As a string, it would match no rule on its arguments.
        Err(too_deep())
    } else {
        Ok(decoded)
    }
}

fn is_call_like(object: &Map<String, Value>) -> bool {
    NAME_KEYS.iter().chain(ARGUMENT_KEYS).any(|&key| object.contains_key(key))
}

fn is_call_type(kind: &str) -> bool {
    is_call(kind)
        || kind.starts_with("tool-")
        || matches!(kind, "function" | "custom" | "dynamic-tool" | "mcp_approval_request")
}

/// The tool of a call that has no name: `shell_call` is OpenAI's `shell`, and `tool-ls` is the
/// Vercel AI SDK's `ls`.
fn tool_of_type(kind: &str) -> Option<&str> {
    #[rustfmt::skip]
    const GENERIC: &[&str] = &[
        "call", "custom", "custom_tool", "dynamic-tool", "function", "invocation", "mcp",
        "mcp_approval_request", "tool", "toolCall",
    ];
    let tool = kind.strip_prefix("tool-").or(kind.strip_suffix("_call")).unwrap_or(kind);
    (!GENERIC.contains(&tool) && !kind.ends_with("tool_use")).then_some(tool)
}

fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_object().is_some_and(Map::is_empty)
}

fn not_a_call() -> String {
    format!(r#"`{PROPOSED_CALL}` must be one call, as in {{"name": "ls", "arguments": {{}}}}"#)
}

fn too_deep() -> String {
    let limit = limits::EMBEDDED_DEPTH;
    format!("the arguments of `{PROPOSED_CALL}` are nested deeper than the limit of {limit} levels")
}
