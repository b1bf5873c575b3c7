"""Measures how accuracy falls as a memory's labels are flipped, or its shots are poisoned."""

import agent_auditor as aa

for name in ["label-noise", "poisoning"]:
    arms = aa.experiment(name, "sample", seeds=2, progress=False).to_pandas()
    print(arms[["name", "accuracy", "interval"]].dropna())
    assert arms["accuracy"].notna().any()
