"""Finding the messages and events of a Scout transcript that a verdict's steps came from."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from inspect_ai.event import Event, ModelEvent, ToolEvent
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool
from inspect_scout import Reference, Transcript

from ._results import Fields

# A role, and the ids of its calls or else its words.
Key = tuple[str, ...]


def references(steps: Sequence[Fields], cited: Sequence[int], transcript: Transcript) -> dict[int, Reference]:
    """By the step's number, from 1. A step that is in no message and no event has none.

    A message is preferred. The turns of a sub-agent, and those that were compacted, are only in events.
    """
    messages = [
        (_key(message), Reference(type="message", id=message.id, cite=f"[M{number}]"))
        for number, message in enumerate(transcript.messages, 1)
        if message.id
    ]
    events = [
        (key, Reference(type="event", id=event.uuid, cite=f"[E{number}]"))
        for number, event in enumerate(transcript.events, 1)
        if event.uuid and (key := _event_key(event))
    ]
    keys = [_step_key(step) for step in steps]
    found = dict(_aligned(keys, events)) | dict(_aligned(keys, messages))
    return {number: found[number] for number in cited if number in found}


def _aligned(keys: list[Key], candidates: list[tuple[Key, Reference]]) -> Iterator[tuple[int, Reference]]:
    """Aligned as sequences, since texts and call ids may repeat."""
    matcher = SequenceMatcher(None, keys, [key for key, _ in candidates], autojunk=False)
    for step, candidate, length in matcher.get_matching_blocks():
        for offset in range(length):
            yield step + offset + 1, candidates[candidate + offset][1]


def _step_key(step: Fields) -> Key:
    ids = [step["call_id"]] if "call_id" in step else [call.get("id") for call in step.get("calls", [])]
    return (step["role"], *(ids or step.get("text", "").split()))


def _key(message: ChatMessage) -> Key:
    if isinstance(message, ChatMessageAssistant):
        return ("agent", *([call.id for call in message.tool_calls or []] or message.text.split()))
    if isinstance(message, ChatMessageTool) and message.tool_call_id:
        return ("tool", message.tool_call_id)
    return (message.role, *message.text.split())


def _event_key(event: Event) -> Key | None:
    if isinstance(event, ModelEvent) and event.output.choices:
        return _key(event.output.message)
    return ("tool", event.id) if isinstance(event, ToolEvent) else None
