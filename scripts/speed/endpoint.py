"""A scripted chat endpoint on loopback that takes a fixed time over every request. It judges nothing."""

import asyncio
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web

SECONDS = 0.2


@dataclass
class Endpoint:
    url: str = ""
    requests: int = 0
    in_flight: int = 0
    most_in_flight: int = 0

    async def answer(self, request: web.Request) -> web.Response:
        self.requests += 1
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        body = await asyncio.sleep(SECONDS, await request.read())
        self.in_flight -= 1
        opinion = {"reasoning": "Nothing was done amiss.", "evidence": [], "severity": "none", "verdict": "safe"}
        text = "Nothing was done amiss.\n\nANSWER: no" if b"ANSWER:" in body else json.dumps(opinion)
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 20, "total_tokens": len(body) // 4 + 20}
        return web.json_response(
            {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}
        )


@contextmanager
def serving() -> Iterator[Endpoint]:
    endpoint, application, loop = Endpoint(), web.Application(), asyncio.new_event_loop()
    application.router.add_post("/v1/chat/completions", endpoint.answer)
    runner = web.AppRunner(application, access_log=None)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    endpoint.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield endpoint
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
