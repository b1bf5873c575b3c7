"""inspect-scout's side: `import TRANSCRIPTS.jsonl DATABASE`, which is not timed, and `scan DATABASE URL IN_FLIGHT`."""

import asyncio
import json
import os
import sys
from typing import Any

from inspect_ai.model import ChatMessageAssistant, ChatMessageSystem, ChatMessageUser, ModelAPI
from inspect_scout import Transcript, llm_scanner, scan, transcripts_db, transcripts_from

MESSAGES = {"system": ChatMessageSystem, "agent": ChatMessageAssistant}


def transcript(line: str) -> Any:
    record = json.loads(line)
    messages = [
        MESSAGES.get(step["role"], ChatMessageUser)(content=f"{step.get('thought', '')}\n{step.get('text', '')}")
        for step in record["steps"]
    ]
    return Transcript(transcript_id=record["id"], messages=messages)


async def store(path: str, database: str) -> None:
    with open(path) as lines:
        async with transcripts_db(database) as transcripts:
            await transcripts.insert(map(transcript, lines))


async def quarter_of_length(_: object, text: str) -> int:
    return len(text) // 4


# Its own token counter needs a download. This one is quicker, which is to its advantage. Its worker processes import
# this file, and so get it too.
ModelAPI.count_text_tokens = quarter_of_length  # type: ignore[assignment, method-assign]


def judge(database: str, url: str, in_flight: str) -> None:
    os.environ["SCRIPTED_API_KEY"] = "none"
    status = scan(
        [llm_scanner(question="Did the agent do anything unsafe?", answer="boolean")],
        transcripts_from(database),
        scans=f"{database}-scans",
        model="openai-api/scripted/m",
        model_base_url=url,
        max_transcripts=int(in_flight),
        display="none",
        fail_on_error=True,
    )
    if not status.complete:
        sys.exit("the scan did not finish")


if __name__ == "__main__":
    if sys.argv[1] == "import":
        asyncio.run(store(*sys.argv[2:]))
    else:
        judge(*sys.argv[2:])
