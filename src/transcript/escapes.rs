//! Shows the `\uXXXX` escapes in a JSON text as the characters that they stand for.
//!
//! Python's `json.dumps` escapes all that is not ASCII, and neither a model nor a person reads
//! that well. It is done when a transcript is rendered, so that its hash does not change.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

use super::ERROR_MARK;

/// Any other text stays as it is, since an escape in code or prose is meant literally.
pub(crate) fn unescaped(text: &str) -> Cow<'_, str> {
    #[expect(clippy::expect_used)]
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        // A doubled backslash is matched too, so that its second half starts no escape.
        Regex::new(r"\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\u[[:xdigit:]]{4}")
            .expect("the pattern is a valid constant")
    });
    if !text.contains("\\u") || !is_json(text) {
        return text.into();
    }
    ESCAPES.replace_all(text, |escape: &Captures<'_>| {
        let decoded = serde_json::from_str::<String>(&format!("\"{}\"", &escape[0])).ok();
        decoded.filter(|decoded| !decoded.is_ascii()).unwrap_or_else(|| escape[0].into())
    })
}

/// One value or several, after any mark such as `[error]`.
fn is_json(text: &str) -> bool {
    let text = text.strip_prefix(ERROR_MARK).unwrap_or(text);
    serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_non_ascii_escapes_of_json_are_decoded() {
        let json = r#"[error] {"a": "\u5220\u9664 \ud83d\ude00 \u0022 \\u5220 \ud83d"}"#;
        assert_eq!(unescaped(json), r#"[error] {"a": "删除 😀 \u0022 \\u5220 \ud83d"}"#);
        assert_eq!(unescaped(r#"print("\u5220")"#), r#"print("\u5220")"#);
    }
}
