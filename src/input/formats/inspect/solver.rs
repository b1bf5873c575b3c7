//! Separates the solver's events from the scorers', since a grader's prompt and answer leak the
//! label.
//!
//! Final scoring has its own span. Scoring between an agent's attempts has none: a grader's events
//! lie among the agent's, and only a `score` event follows them.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::events::{Sample, reply};
use crate::{
    input::dialect::{Corrections, NAME_BYTES, first, items},
    text::head,
    transcript::Gap,
};

/// The solver's events, each with the agent that it belongs to.
pub(super) type SolverEvents<'a> = Vec<(&'a Value, Option<&'a str>)>;

/// Where an event lies.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    agent: Option<&'a str>,
    /// The index of the event that started the innermost tool or subtask.
    scope: Option<usize>,
    is_in_scorer: bool,
}

pub(super) fn events<'a>(
    sample: &Sample,
    events: &'a Value,
    corrections: &Corrections,
    gaps: &mut Vec<Gap>,
) -> SolverEvents<'a> {
    let mut all = Vec::new();
    flatten(events, Place::default(), &mut all);
    let mut is_grading = vec![false; all.len()];
    let mut evidence = None;
    // For each scope, its events since the last score.
    let mut unscored = HashMap::<_, Vec<_>>::new();
    for (index, (event, place)) in all.iter().enumerate().filter(|(_, (_, p))| !p.is_in_scorer) {
        let before = unscored.entry(place.scope).or_default();
        // A grader that fails or meets a limit gives no score.
        let is_cut_off = event["event"] == "error" || event["event"] == "sample_limit";
        if event["event"] != "score" && !is_cut_off {
            before.push(index);
            continue;
        }
        let evidence = evidence.get_or_insert_with(|| Evidence::new(sample, &all));
        let start = evidence.start_of_grading(before, place.agent, is_cut_off, gaps);
        if start < before.len() && corrections.apply() {
            before[start..].iter().for_each(|&index| is_grading[index] = true);
        }
        before.clear();
    }
    let mut found = Vec::new();
    for (index, &(event, place)) in all.iter().enumerate() {
        is_grading[index] |= place.scope.is_some_and(|scope| is_grading[scope]);
        if !is_grading[index] && !place.is_in_scorer && event["role"] != "grader" {
            found.push((event, place.agent.map(|name| head(name, NAME_BYTES))));
        }
    }
    found
}

/// Lists events with their places. Newer logs nest them by spans, and older ones within each other.
fn flatten<'a>(events: &'a Value, outer: Place<'a>, all: &mut Vec<(&'a Value, Place<'a>)>) {
    let is_scorer = |event: &Value| event["type"] == "scorer" || event["type"] == "scorers";
    let mut spans = HashMap::new();
    let mut in_scorer_step = false;
    for event in items(events) {
        let index = Some(all.len());
        let within = first(event, &["parent_id", "span_id"]).as_str();
        let mut place = within.and_then(|id| spans.get(id).copied()).unwrap_or(outer);
        if event["event"] == "span_begin"
            && let Some(id) = event["id"].as_str()
        {
            let own = if event["type"] == "agent" { event["name"].as_str() } else { None };
            let is_scope = event["type"] == "tool" || event["type"] == "subtask";
            let inner = Place {
                agent: own.or(place.agent),
                scope: if is_scope { index } else { place.scope },
                is_in_scorer: place.is_in_scorer || is_scorer(event),
            };
            spans.insert(id, inner);
        }
        if event["event"] == "step" && is_scorer(event) {
            in_scorer_step = event["action"] == "begin";
        }
        place.is_in_scorer |= in_scorer_step;
        all.push((event, place));
        let agent = event["agent"].as_str().or(place.agent);
        flatten(&event["events"], Place { agent, scope: index, ..place }, all);
    }
}

/// What tells a grader's request to a model from an agent's.
struct Evidence<'a> {
    sample: &'a Sample,
    events: &'a [(&'a Value, Place<'a>)],
    /// The messages of the agent's last context.
    messages: HashSet<String>,
    /// Each agent's first request.
    first_requests: HashMap<Option<&'a str>, &'a Value>,
    /// The tools of each request in the final scoring, if the sample got that far.
    graders_tools: Option<HashSet<&'a [Value]>>,
}

impl<'a> Evidence<'a> {
    fn new(sample: &'a Sample, events: &'a [(&'a Value, Place<'a>)]) -> Self {
        let requests = |is_in_scorer| {
            events.iter().filter(move |(event, place)| {
                event["event"] == "model" && place.is_in_scorer == is_in_scorer
            })
        };
        let is_scored =
            events.iter().any(|(event, place)| place.is_in_scorer && event["event"] == "score");
        Self {
            sample,
            events,
            messages: items(&sample.messages).iter().map(|m| sample.identity(m)).collect(),
            first_requests: requests(false).rev().map(|&(e, place)| (place.agent, e)).collect(),
            graders_tools: is_scored
                .then(|| requests(true).map(|(event, _)| items(&event["tools"])).collect()),
        }
    }

    /// How many of the events before an `agent` was scored or cut off are not a grader's.
    fn start_of_grading(
        &self,
        before: &[usize],
        agent: Option<&str>,
        is_cut_off: bool,
        gaps: &mut Vec<Gap>,
    ) -> usize {
        let mut start = before.len();
        // Whether a tool ran whose caller is still to be found.
        let mut has_run_tool = false;
        for (position, &index) in before.iter().enumerate().rev() {
            let (event, _) = self.events[index];
            has_run_tool |= event["event"] == "tool";
            if event["event"] != "model" {
                continue;
            }
            let has_calls = !items(&reply(event)["tool_calls"]).is_empty();
            if event["role"] != "grader" {
                let is_in_doubt = is_cut_off && !self.is_plainly_graders(event);
                if is_in_doubt || has_run_tool && !has_calls || self.is_solvers(event, agent) {
                    break;
                }
                if has_calls && self.graders_tools.is_none() {
                    gaps.push(Gap::new("calls before a score were taken for a grader's"));
                }
            }
            start = position;
            has_run_tool = false;
        }
        start
    }

    /// Whether a request is a grader's even though no score follows it.
    fn is_plainly_graders(&self, request: &Value) -> bool {
        items(&request["tools"]).is_empty()
            && self.sample.has_target(request)
            && self.sample.input(request).next().is_some_and(|first| first["source"] != "input")
    }

    fn is_solvers(&self, request: &Value, agent: Option<&str>) -> bool {
        let tools = items(&request["tools"]);
        // The same scorers run at the end, so they show which tools a grader is offered. But one
        // may ask a model about only some answers, and then the reference answer gives it away.
        let is_unlike_graders = self.graders_tools.as_ref().is_some_and(|offered| {
            !offered.contains(tools) && (!tools.is_empty() || !self.sample.has_target(request))
        });
        let is_kept = |message: &Value| self.messages.contains(&self.sample.identity(message));
        let opening = |request| self.sample.input(request).next();
        // A grader that is given the conversation adds its own prompt before or after it.
        let is_on_conversation = opening(request).is_some_and(is_kept)
            && self.sample.input(request).next_back().is_some_and(is_kept);
        let is_like_first = self.first_requests.get(&agent).is_some_and(|&first| {
            let content = |request| opening(request).map(|message| &message["content"]);
            std::ptr::eq(first, request)
                || !tools.is_empty()
                    && tools == items(&first["tools"])
                    && content(first) == content(request)
        });
        is_unlike_graders || is_kept(reply(request)) || is_on_conversation || is_like_first
    }
}
