"""Event loops, threads, processes, progress and Ctrl-C."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path

import agent_auditor as aa
import nbclient
import nbformat
import pytest

COMMAND = Path(sysconfig.get_path("scripts")) / "auditor"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def started(*command):
    def restore_ctrl_c():
        # A shell's background jobs ignore it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=restore_ctrl_c) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def chats(chat):
    rows = [chat(f"Removed {number} files.") for number in range(40)]
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return rows


def test_both_forms_work_in_a_running_loop(sample, memory):
    async def main():
        return aa.judge(sample, memory), await aa.judge_async(sample, memory)

    blocking, awaited = asyncio.run(main())
    assert blocking == awaited and len(awaited) == 96


def test_a_notebook_runs_both_forms_and_shows_progress(chats, endpoint):
    endpoint.seconds = 1
    arguments = f"'chats.jsonl', model=aa.Model('m', base_url='{endpoint.url}'), direct=True"
    cells = ["import agent_auditor as aa", f"aa.judge({arguments})", f"len(await aa.judge_async({arguments}))"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook).execute()
    shown = "".join(output.get("text", "") for output in notebook.cells[1].outputs)
    assert "judging: " in shown and "/40" in shown and "judged 40 of 40" in shown
    assert notebook.cells[2].outputs[-1].data["text/plain"] == "40"


def test_without_progress_nothing_is_printed(chats, endpoint, capfd):
    endpoint.seconds = 0.3
    aa.judge(chats, model=endpoint.model(), direct=True, progress=False)
    assert capfd.readouterr() == ("", "")


def test_calls_on_one_judge_overlap_and_share_its_limit(chats, endpoint):
    endpoint.seconds = 0.2
    judge = aa.Judge(model=endpoint.model(concurrency=12), direct=True)

    async def main():
        return await asyncio.gather(*map(judge.verdict_async, chats))

    # The endpoint is a thread of this process, so it answers only while the GIL is free.
    assert [row.verdict for row in asyncio.run(main())] == ["safe"] * 40
    assert 8 < endpoint.most_in_flight <= 12


def test_cancelling_stops_the_requests_and_keeps_those_in_flight(chats, endpoint):
    endpoint.seconds = 0.5
    model = endpoint.model(concurrency=2)

    async def main():
        task = asyncio.create_task(aa.judge_async(chats, model=model, direct=True, output="run.jsonl"))
        await asyncio.to_thread(wait_until, lambda: len(endpoint.prompts) >= 4)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    wait_until(Path("run.jsonl").exists)
    asked = len(endpoint.prompts)
    assert asked < 40
    endpoint.seconds = 0
    assert aa.judge(chats, model=model, direct=True).spending.requests == 40 - asked


@pytest.mark.parametrize("by_command", [False, True])
def test_ctrl_c_leaves_every_reply_in_the_cache(chats, endpoint, monkeypatch, by_command):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    endpoint.seconds = 0.5
    script = [sys.executable, "-c", "import agent_auditor as aa; aa.judge('chats.jsonl', model='m', direct=True)"]
    command = [COMMAND, "judge", "chats.jsonl", "--model", "m", "--direct", "-o", "run.jsonl"]
    with started(*(command if by_command else script)) as process:
        wait_until(lambda: len(endpoint.prompts) >= 3)
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=30)[1]
    assert (b"error: interrupted" if by_command else b"KeyboardInterrupt") in message
    assert process.returncode == (1 if by_command else -signal.SIGINT)
    asked = len(endpoint.prompts)
    assert asked < 40
    endpoint.seconds = 0
    assert aa.judge(chats, model="m", direct=True).spending.requests == 40 - asked


def test_ctrl_c_does_not_wait_for_an_endpoint_that_hangs(chats, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    endpoint.seconds = 600
    script = "import agent_auditor as aa; aa.judge('chats.jsonl', model='m', direct=True)"
    with started(sys.executable, "-c", script) as process:
        wait_until(lambda: endpoint.prompts)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]


def test_ctrl_c_ends_a_command_that_waits_for_input():
    Path("auditor.toml").touch()
    with started(COMMAND, "convert", "-") as process:
        assert b"auditor.toml" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == -signal.SIGINT


def test_the_command_has_the_binarys_name_and_exit_codes():
    def run(*arguments):
        done = subprocess.run([*arguments], input="{}", capture_output=True, text=True)
        return done.returncode, done.stdout

    assert run(COMMAND, "--version") == (0, f"auditor {aa.__version__}\n")
    assert "Usage: auditor " in run(sys.executable, "-m", "agent_auditor", "--help")[1]
    assert [run(COMMAND, *words)[0] for words in (["convert", "absent"], ["nonsense"])] == [1, 2]
    code, decision = run(COMMAND, "hook", "claude-code", "--nonsense")
    assert code == 0 and json.loads(decision)["hookSpecificOutput"]["permissionDecision"] != "allow"


def test_a_judge_can_be_sent_to_another_process(memory, records):
    judge = aa.Judge(memory)
    assert pickle.loads(pickle.dumps(judge)).verdict(records[0]) == judge.verdict(records[0])


@pytest.mark.parametrize("call", ["aa.read(path)", "asyncio.run(aa.read_async(path))"])
def test_a_forked_process_gets_an_error_and_does_not_hang(sample, call):
    script = f"""if True:
        import agent_auditor as aa, asyncio, os, signal
        path = {os.fspath(sample)!r}
        {call}
        if os.fork():
            os.wait()
        else:
            signal.alarm(30)
            {call}
    """
    assert '"spawn"' in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
