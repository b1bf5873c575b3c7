"""Inspect imports this, so that `agent_auditor/unsafe` names the scorer and the scanner."""

from importlib import import_module
from importlib.util import find_spec

import_module(".inspect", __package__)
if find_spec("inspect_scout"):
    import_module(".scout", __package__)
