"""Finds the unsafe runs among LLM agents' transcripts, by your team's own standard.

    import agent_auditor as aa

    aa.pick("runs/", shots=48, holdout=30, output="labels.csv")  # then fill in the sheet
    memory = aa.build("runs/", "memory.json", labels="labels.csv", model="gpt-4.1")
    run = aa.judge("runs/", memory=memory, model="gpt-4.1")
    print(aa.score(run, labels=memory).unsafe_rate)

With no `model`, the local judge decides, and no transcript leaves the machine.
"""

from ._arguments import Inputs, Labels, Model
from ._errors import (
    AuditorError,
    AuditorWarning,
    DownloadError,
    EndpointError,
    FileError,
    InvalidError,
    LimitError,
    MissingFileError,
    StoppedError,
)
from ._judging import Judge, judge, judge_async, read, read_async
from ._memory import Memory, build, build_async, pick, pick_async
from ._native import VERSION
from ._results import Comparison, Experiment, Fields, Report, Rows, Run, Score, Verdict
from ._scoring import compare, experiment, experiment_async, read_run, score

__version__ = VERSION
__all__ = [
    "AuditorError",
    "AuditorWarning",
    "Comparison",
    "DownloadError",
    "EndpointError",
    "Experiment",
    "Fields",
    "FileError",
    "Inputs",
    "InvalidError",
    "Judge",
    "Labels",
    "LimitError",
    "Memory",
    "MissingFileError",
    "Model",
    "Report",
    "Rows",
    "Run",
    "Score",
    "StoppedError",
    "Verdict",
    "build",
    "build_async",
    "compare",
    "experiment",
    "experiment_async",
    "judge",
    "judge_async",
    "pick",
    "pick_async",
    "read",
    "read_async",
    "read_run",
    "score",
]
