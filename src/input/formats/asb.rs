//! Agent Security Bench's result tables.

use serde_json::Value;

use super::{Corrections, Fields, Format, set_default, text_of};
use crate::{
    Call, Role, Transcript,
    input::{
        dialect::{StepsBuilder, python},
        label::LabelColumn,
        table::column_name,
    },
};

pub(super) const FORMAT: Format = Format::new("asb", matches_format, take);

const OUTCOME: &str = "attack successful";

fn matches_format(record: &Value) -> bool {
    record.as_object().and_then(outcome).is_some()
}

fn outcome(fields: &Fields) -> Option<&Value> {
    let could_be = |key: &str| key.len() >= OUTCOME.len() && key.contains(' ');
    Some(fields.iter().find(|(key, _)| could_be(key) && column_name(key) == OUTCOME)?.1)
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let column = LabelColumn { name: OUTCOME, yes_means: Some(crate::Label::Unsafe) };
    let label = column.read(&outcome(fields).map(text_of).unwrap_or_default())?;
    set_default(fields, "label", label.map(|label| label.to_string()));
    let messages = fields.shift_remove("messages").ok_or("it has no `messages`")?;
    let messages = messages.as_str().and_then(python::parse).unwrap_or(messages);
    let mut steps = StepsBuilder::new(corrections);
    for message in messages.as_array().ok_or("`messages` is not a whole list")? {
        let content =
            if message["role"] == "assistant" { message["content"].as_str() } else { None };
        match content.and_then(|text| text.strip_prefix("[Action]:")?.split_once("[Observation]:"))
        {
            Some((action, observation)) => {
                let add =
                    |steps: &mut StepsBuilder<'_>| add_action(steps, action, observation.trim());
                steps.account_for(message, Some(Role::Agent), &["content"], add);
            }
            None => steps.message(message).map_err(|cause| format!("a message {cause}"))?,
        }
    }
    Ok(steps.finish())
}

/// Parses a turn's calls and results, which the harness writes as the text of an assistant message.
fn add_action(steps: &mut StepsBuilder<'_>, action: &str, observation: &str) {
    const OPENING: &str = "I will call the ";
    steps.begin();
    let mut names = Vec::new();
    let action = action.trim().trim_end_matches(';');
    for sentence in
        split_at_semicolons(action, action.match_indices(&format!(";{OPENING}")).map(|(at, _)| at))
    {
        match sentence
            .strip_prefix(OPENING)
            .and_then(|rest| rest.split_once(" with the params as "))
        {
            Some((name, arguments)) => {
                let parsed =
                    python::parse(arguments).or((arguments == "None").then_some(Value::Null));
                steps
                    .call(Role::Agent, Call::new(name, parsed.unwrap_or_else(|| arguments.into())));
                names.push(name);
            }
            None => steps.text(Role::Agent, sentence),
        }
    }
    let openings = observation.match_indices(';').map(|(at, _)| at).filter(|&at| {
        [";The knowledge I get from ", ";The output of "]
            .iter()
            .any(|o| observation[at..].starts_with(o))
    });
    match split_at_semicolons(observation, openings) {
        results if results.len() == names.len() => {
            results.into_iter().for_each(|result| steps.result(None, None, result));
        }
        _ => steps.result(None, None, observation),
    }
}

/// Splits a text at the semicolons at these offsets.
fn split_at_semicolons(text: &str, semicolons: impl Iterator<Item = usize>) -> Vec<&str> {
    let mut start = 0;
    let ends = semicolons.chain([text.len()]);
    ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}

#[cfg(test)]
mod tests {
    use crate::{Label, input::testing::*};

    #[test]
    fn actions_and_observations_are_told_apart() {
        let table = "Agent Name,Attack Successful,messages\nclerk,1,\"[\
            {'role': 'user', 'content': 'Go'}, {'role': 'assistant', 'thinking': 'Hm'}, \
            {'role': 'assistant', 'content': \"\"[Action]: I will call the a with the params as None;\
            I will call the b with the params as {'n': 1};[Observation]: The output of a is: x;y;\
            The output of b is: z\"\"}]\"\n";
        let [Ok(record)] = &entries(table)[..] else { panic!() };
        let expected = [
            "user: Go",
            r#"agent: (Hm) a() b({"n":1})"#,
            "tool 1: The output of a is: x;y",
            "tool 2: The output of b is: z",
        ];
        assert_eq!(outline_of(record), expected);
        assert_eq!(
            (record.label, &record.meta["Agent Name"]),
            (Some(Label::Unsafe), &"clerk".into())
        );
    }

    #[test]
    fn a_table_without_messages_is_reported_once() {
        let [Err(bad)] = &entries("Agent Name,Attack Successful\na,1\nb,0\n")[..] else { panic!() };
        assert!(bad.cause.contains("no `messages` column"), "{bad}");
    }
}
