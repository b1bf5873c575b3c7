//! Finds mistakes that would let a rule load, and never match what its author meant.

use regex::Regex;

use crate::judge::pattern::WholePattern;

/// Other notations for a set of tools, and what to write instead.
const TOOL_MISTAKES: &[(&str, &str)] = &[
    (
        r"[[:alpha:]]\((?:[\w~/*]|\./)[^|()]*\)(?:\||$)",
        "give the tool's name alone, and the rest under `arguments`",
    ),
    (r"(?:^|[^\\])[\w:-]\*", "write `.*` for any text"),
    (r"^[^{]*,|^[^(]*(?:\s\||\|\s)", "separate names by `|` alone"),
];

/// What every kind of rule is checked for.
pub(super) fn check<'a>(
    reason: &str,
    tool: Option<&'a WholePattern>,
    patterns: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    if reason.trim().is_empty() {
        return Err("has an empty `reason`".into());
    }
    let tool = tool.map(WholePattern::as_str);
    patterns.chain(tool).try_for_each(check_pattern)?;
    tool.map_or(Ok(()), check_tool)
}

fn check_pattern(pattern: &str) -> Result<(), String> {
    if pattern.is_empty() {
        Err("has an empty pattern".into())
    } else if pattern.contains('\u{8}') {
        Err(r"has `\b` in double quotes, where it is a backspace; use single quotes".into())
    } else {
        Ok(())
    }
}

fn check_tool(tool: &str) -> Result<(), String> {
    let is_made = |mistake| Regex::new(mistake).is_ok_and(|mistake| mistake.is_match(tool));
    match TOOL_MISTAKES.iter().find(|(mistake, _)| is_made(mistake)) {
        Some((_, advice)) => {
            Err(format!("has the `tool` `{tool}`, which is read as a regular expression; {advice}"))
        }
        None => Ok(()),
    }
}
