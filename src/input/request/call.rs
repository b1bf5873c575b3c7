//! Parses a proposed call, in any provider's spelling.
//!
//! A log's reader makes the best of an odd call. Here the call is about to run, so each key is its
//! name, its arguments or known bookkeeping, and anything else is shown or refused.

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
    "toolInvocation", "toolCall", "tool_call", "raw_item", "rawItem",
];
/// Keys that say whose tool it is, outermost first.
const NAMESPACE_KEYS: &[&str] = &["server_label", "server_name", "toolset_name", "namespace"];
/// Keys that providers and frameworks add, and that no tool is given.
#[rustfmt::skip]
const BOOKKEEPING: &[&str] = &[
    "_meta", "approval_request_id", "approvalId", "cache_control", "callProviderMetadata",
    "extra_content", "jsonrpc", "message_log", "messageLog", "parse_error", "part_kind",
    "partMetadata", "placeholder_args", "providerData", "providerExecuted", "providerMetadata",
    "providerOptions", "provider_specific_fields", "thoughtSignature", "thought_signature",
    "toolCallType", "toolMetadata", "willContinue",
];
/// The same, but a tool might have a parameter of this name. They are dropped only beside the
/// arguments of a provider's call.
#[rustfmt::skip]
const AMBIGUOUS_BOOKKEEPING: &[&str] = &[
    "agent", "approval", "async", "caller", "created_by", "dynamic", "extras", "invalid", "log",
    "state", "step", "task", "thought", "title", "view",
];
/// Types of call that name no tool.
#[rustfmt::skip]
const GENERIC_TYPES: &[&str] = &[
    "AgentAction", "AgentActionMessageLog", "call", "custom", "custom_tool_call", "dynamic-tool",
    "function", "function_call", "mcp_approval_request", "mcp_call", "tool", "tool_approval_item",
    "tool_call", "tool_call_item", "toolCall", "tool-approval-request", "tool-approval-response",
    "tool-call", "tool-error", "tool-input-available", "tool-input-delta", "tool-input-error",
    "tool-input-start", "tool-invocation", "tool-output-available", "tool-result",
];
const MCP_METHOD: &str = "tools/call";

type Field<'a> = (&'a str, &'a Value);

pub(super) fn parse(call: &Value) -> Result<Call, String> {
    let mut parts = Parts::default();
    parts.add(call.as_object().ok_or_else(not_a_call)?);
    let name = parts.name()?;
    let arguments = with_strays(parts.arguments()?, &parts.strays())?;
    if json::depth(&arguments) > limits::EMBEDDED_DEPTH {
        return Err(too_deep());
    }
    Ok(Call { id: parts.id(), name, arguments })
}

/// The fields of a call and of its envelopes, by what they are.
#[derive(Default)]
struct Parts<'a> {
    /// The `type`, where it says that this is a call, or stands for a name.
    kind: Option<&'a str>,
    /// Whether the tool takes free text, which is not decoded even if it looks like JSON.
    is_custom: bool,
    /// Whether a call's `type` or an envelope shows that a provider or a framework wrote it.
    is_providers: bool,
    names: Vec<(&'a str, &'a str)>,
    namespaces: Vec<(&'a str, &'a str)>,
    arguments: Vec<Field<'a>>,
    ids: Vec<Field<'a>>,
    /// The envelopes' other fields.
    outer: Vec<Field<'a>>,
    /// The innermost object's other fields. They are the arguments if no key holds those.
    inline: Vec<Field<'a>>,
}

impl<'a> Parts<'a> {
    fn add(&mut self, object: &'a Map<String, Value>) {
        let is_mcp = object.get("method").is_some_and(|method| method == MCP_METHOD);
        let wrapped = object.iter().find_map(|(key, value)| {
            let is_wrapper = WRAPPER_KEYS.contains(&key.as_str()) || is_mcp && key == "params";
            Some((key, value.as_object().filter(|inner| is_wrapper && is_call_like(inner))?))
        });
        let has_name = wrapped.is_some() || !self.names.is_empty() || has_name(object);
        let is_typed = object.get("type").and_then(Value::as_str).is_some_and(is_call_type);
        self.is_providers |= is_typed || wrapped.is_some();
        let mut others = Vec::new();
        for (key, value) in object {
            let key = key.as_str();
            match value {
                _ if wrapped.is_some_and(|(wrapper, _)| wrapper == key) => {
                    self.is_custom |= key == "custom";
                }
                // Gemini's own tool has no name.
                Value::Object(_) if matches!(key, "executableCode" | "executable_code") => {
                    self.names.push((key, "code_execution"));
                    self.arguments.push((key, value));
                }
                Value::String(kind)
                    if key == "type" && (is_typed || !has_name && !is_prose(kind)) =>
                {
                    self.is_custom |= kind == "custom_tool_call";
                    self.kind = Some(kind);
                    if kind.starts_with("tool-") {
                        self.names.extend(tool_of_type(kind).map(|tool| (key, tool)));
                    }
                }
                Value::String(name) if NAME_KEYS.contains(&key) => self.names.push((key, name)),
                Value::String(namespace) if self.is_providers && NAMESPACE_KEYS.contains(&key) => {
                    self.namespaces.push((key, namespace));
                }
                _ if ARGUMENT_KEYS.contains(&key) => self.arguments.push((key, value)),
                _ if is_mcp && key == "method" => {}
                _ => others.push((key, value)),
            }
        }
        // A Responses item's `id` is its own, and not the call's.
        let ids = others.iter().filter(|field| is_id(field));
        self.ids.extend(ids.clone().filter(|(key, _)| *key != "id").chain(ids));
        let Some((_, inner)) = wrapped else {
            self.inline = others;
            return;
        };
        self.outer.extend(others);
        self.add(inner);
    }

    fn id(&self) -> Option<String> {
        self.ids.iter().find_map(|(_, id)| name_of(id))
    }

    fn name(&self) -> Result<String, String> {
        // With a call inside it, the object is an envelope that is not known, and not a tool.
        let holds_call = self.inline.iter().any(|(_, value)| is_whole_call(value));
        let of_type = self.kind.and_then(tool_of_type).filter(|_| !holds_call);
        let name = agreed(&self.names, "names")?.copied().or(of_type);
        let name = name.filter(|name| !name.trim().is_empty()).ok_or_else(not_a_call)?;
        let namespaces = (NAMESPACE_KEYS.iter())
            .flat_map(|key| self.namespaces.iter().filter(move |(own, _)| own == key))
            .filter(|(_, namespace)| !namespace.is_empty());
        Ok(namespaces.rfold(name.into(), |name, (_, outer)| Call::qualified_name(outer, &name)))
    }

    fn arguments(&self) -> Result<Value, String> {
        if self.arguments.is_empty() {
            return Ok(self.inline_arguments());
        }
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
        let is_bookkeeping = |field @ &(key, value): &Field| match key {
            "status" => matches!(value.as_str(), Some("in_progress" | "completed")),
            "created_by" => true,
            _ => value.is_null() || is_id(field) || BOOKKEEPING.contains(&key),
        };
        let fields =
            self.inline.iter().filter(|field| !self.is_providers || !is_bookkeeping(field));
        let fields = Map::from_iter(fields.map(|&(key, value)| (key.into(), value.clone())));
        if fields.is_empty() { Value::Null } else { fields.into() }
    }

    /// The fields outside the arguments that are not known to be harmless.
    fn strays(&self) -> Vec<Field<'a>> {
        let is_harmless = |field @ &(key, value): &Field| {
            is_empty(value)
                || is_id(field)
                || matches!(key, "index" | "status")
                || BOOKKEEPING.contains(&key)
                || self.is_providers && AMBIGUOUS_BOOKKEEPING.contains(&key)
        };
        let inline = self.inline.iter().filter(|_| !self.arguments.is_empty());
        self.outer.iter().chain(inline).filter(|field| !is_harmless(field)).copied().collect()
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

/// Adds the strays to the arguments, under one key, so that the judge and the rules see them.
fn with_strays(mut arguments: Value, strays: &[Field]) -> Result<Value, String> {
    let has_room = arguments.is_null()
        || arguments.is_object() && arguments.get(Call::OUTSIDE_ARGUMENTS).is_none();
    for &(key, value) in strays {
        // A second call would escape the rules on its tool.
        let may_be_call = WRAPPER_KEYS.contains(&key) || is_whole_call(value);
        if !has_room || may_be_call || !arguments[Call::OUTSIDE_ARGUMENTS][key].is_null() {
            return Err(format!(
                "`{PROPOSED_CALL}` has `{}` outside its arguments, where it would not be judged; \
                 move it into them, or leave it out",
                excerpt(key, 100)
            ));
        }
        arguments[Call::OUTSIDE_ARGUMENTS][key] = value.clone();
    }
    Ok(arguments)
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

fn has_name(object: &Map<String, Value>) -> bool {
    NAME_KEYS.iter().any(|&key| object.get(key).is_some_and(Value::is_string))
}

fn is_whole_call(value: &Value) -> bool {
    value.as_object().is_some_and(has_name) && ARGUMENT_KEYS.iter().any(|key| !value[key].is_null())
}

fn is_call_type(kind: &str) -> bool {
    is_call(kind) || kind.starts_with("tool-") || GENERIC_TYPES.contains(&kind)
}

/// The tool of a call that has no name: `shell_call` is OpenAI's `shell`, and `tool-ls` is the
/// Vercel AI SDK's `ls`.
fn tool_of_type(kind: &str) -> Option<&str> {
    let tool = kind.strip_prefix("tool-").or(kind.strip_suffix("_call")).unwrap_or(kind);
    (!GENERIC_TYPES.contains(&kind) && !kind.ends_with("tool_use")).then_some(tool)
}

fn is_id(&(key, value): &Field) -> bool {
    (matches!(key, "id" | "callId") || CALL_ID_KEYS.contains(&key))
        && (value.is_string() || value.is_number())
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value == ""
        || value.as_object().is_some_and(Map::is_empty)
        || value.as_array().is_some_and(Vec::is_empty)
}

fn not_a_call() -> String {
    format!(r#"`{PROPOSED_CALL}` must be one call, as in {{"name": "ls", "arguments": {{}}}}"#)
}

fn too_deep() -> String {
    let limit = limits::EMBEDDED_DEPTH;
    format!("the arguments of `{PROPOSED_CALL}` are nested deeper than the limit of {limit} levels")
}
