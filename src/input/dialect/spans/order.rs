//! Keeps an answer after the calls that it rests on.

use super::{Context, Span, SpanKind};
use crate::input::dialect::Corrections;

/// Finds the spans whose output belongs later than their times say. They are sorted by start.
pub(super) fn delay_answers(spans: &mut [(Context, Span)], corrections: &Corrections) {
    let is_model = |span: &Span| matches!(span.kind, SpanKind::Model(_));
    let last_model = spans.iter().rposition(|(c, span)| is_model(span) && !c.is_duplicate);
    for index in 0..spans.len() {
        let (context, span) = &spans[index];
        let is_late = match &span.kind {
            SpanKind::Tool(..) => false,
            // A span may cover a whole loop of calls, or start on the same tick as the last call.
            SpanKind::Model(exchange) if !context.is_duplicate => {
                let runs_within = |(other, tool): &(Context, Span)| {
                    matches!(tool.kind, SpanKind::Tool(..))
                        && tool.end <= span.end
                        && other.agent == context.agent
                };
                exchange.output.iter().all(|step| step.calls.is_empty())
                    && (context.has_tool_below
                        || Some(index) == last_model && spans[index..].iter().any(runs_within))
            }
            // A span may have no end, or end when it returns a stream.
            _ => context.is_outermost && context.last_end_below.is_some_and(|end| end >= span.end),
        };
        if is_late && corrections.apply() {
            let (context, span) = &mut spans[index];
            context.is_reply_at_end = true;
            span.end = span.end.max(context.last_end_below.unwrap_or(span.end)).saturating_add(1);
        }
    }
}
