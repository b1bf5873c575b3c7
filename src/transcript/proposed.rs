//! What a proposed call may hold that a logged one lacks: a namespace, and keys outside its
//! arguments.

use std::iter;

use super::Call;

/// How many namespaces of a name are told apart, from the innermost. This bounds the work.
const MAX_NAMESPACES: usize = 8;

impl Call {
    /// The argument that shows what a request had beside the arguments.
    pub(crate) const OUTSIDE_ARGUMENTS: &str = "outside_arguments";

    /// A tool's name within a namespace, as Codex writes it.
    pub(crate) fn qualified_name(namespace: &str, name: &str) -> String {
        let separator = if namespace.ends_with("__") { "" } else { "." };
        format!("{namespace}{separator}{name}")
    }

    /// A tool's name, and then what is left of it without each namespace.
    pub(crate) fn names_within(name: &str) -> impl Iterator<Item = &str> {
        let separators = name
            .rmatch_indices('.')
            .take(MAX_NAMESPACES)
            .chain(name.rmatch_indices("__").take(MAX_NAMESPACES));
        iter::once(name).chain(separators.map(|(at, separator)| &name[at + separator.len()..]))
    }

    /// Whether a log's reader may have given this proposed call as `logged`.
    pub(crate) fn is_logged_as(&self, logged: &Self) -> bool {
        let mut arguments = self.arguments.clone();
        if let Some(fields) = arguments.as_object_mut() {
            fields.shift_remove(Self::OUTSIDE_ARGUMENTS);
        }
        Self::names_within(&self.name).any(|name| name == logged.name)
            && [&self.arguments, &arguments].contains(&&logged.arguments)
    }
}
