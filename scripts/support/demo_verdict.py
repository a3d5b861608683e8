"""Says whether the demo's model used the skill, from the thread's events on standard input."""

import json
import re
import sys
from typing import Any

FIGURES = ("revenue", "cost", "profit")


def printed_figures(result: dict[str, Any]) -> list[str]:
    """What a tool's result gives for FIGURES, if it is from a run of the skill's script."""
    command = " ".join(result.get("command_arguments", []))
    if "receipt" not in result or "summarize_sales.py" not in command:
        return []
    found = dict(re.findall(r'"(\w+)": "(-?\d+\.\d\d)"', result.get("content", "")))
    return [found[name] for name in FIGURES] if found.keys() >= set(FIGURES) else []


def shortcomings(events: list[dict[str, Any]]) -> list[str]:
    def each(kind: str) -> list[dict[str, Any]]:
        return [event[kind] for event in events if kind in event]

    faults = [] if each("skill_activated") else ["The model did not read the skill."]
    outputs = [figures for result in each("tool_result") if (figures := printed_figures(result))]
    if not outputs:
        return [
            *faults,
            "The model did not get figures from the skill's script, so no receipt stands behind "
            "that answer.",
        ]
    answered = re.findall(r"-?\d+\.\d+", each("assistant_message")[-1].get("text", ""))
    if missing := [figure for figure in outputs[-1] if figure not in answered]:
        faults.append(f"The answer lacks figures that the script printed: {', '.join(missing)}.")
    return faults


if __name__ == "__main__":
    if faults := shortcomings([json.loads(line).get("event", {}) for line in sys.stdin]):
        sys.exit("\n".join(faults))
    print("The model used the skill: it read it, ran its script, and answered with those figures.")
