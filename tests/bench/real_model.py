"""Runs both examples on Deft and on Deep Agents, with one real model, and judges each run.

The model is the one that OPENAI_BASE_URL, OPENAI_API_KEY and DEFT_MODEL name, or else the one
that scripts/local-model serves. Both agents are judged alike, from what passed to and from it.
"""

import argparse
import collections
import contextlib
import json
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass

import jsonschema

from tests.support.deep_agents_peer import DeepAgents
from tests.support.live_model import SKILLS, live_stack

RULED_OUT = (
    r"!|\b(leverage|utili[sz]e|in order to|excited|seamless|powerful|robust|simply|just|easily)"
)


def has_the_figures(answer):
    """As the script prints them for examples/sales.csv."""
    return {"300.00", "190.00", "110.00"} <= set(re.findall(r"\d+\.\d+", answer))


def is_in_house_style(answer):
    """The prompt does not give the date in this form: only the style guide does."""
    has_facts = all(fact in answer for fact in ("9 April 2027", "CSV"))
    return has_facts and len(answer.split()) < 120 and not re.search(RULED_OUT, answer, re.I)


@dataclass
class Example:
    skill: str
    prompt: str
    files: list
    is_correct: Callable

    @property
    def last_line(self):
        return (SKILLS / self.skill / "SKILL.md").read_text().splitlines()[-1]


EXAMPLES = [
    Example(
        "sales-summary",
        "Summarise the sales in /workspace/sales.csv",
        [SKILLS.parent / "sales.csv"],
        has_the_figures,
    ),
    Example(
        "team-writing-style",
        "Write an announcement for our customers: on 2027-04-09 the XLS export goes away, and "
        "everyone who uses it must switch to the CSV export.",
        [],
        is_in_house_style,
    ),
]


def is_well_formed(call, request):
    """Whether it names a tool that was offered, with arguments that fit the tool's schema."""
    schemas = {tool["function"]["name"]: tool["function"] for tool in request.get("tools", [])}
    try:
        schema = schemas[call.function.name]["parameters"]
        jsonschema.validate(json.loads(call.function.arguments), schema)
    except (KeyError, ValueError, jsonschema.ValidationError):
        return False
    return True


@dataclass
class Trial:
    error: str
    calls: list  # Whether each was well formed.
    skill_read: bool
    correct: bool
    cut: bool
    first_prompt_tokens: int | None


def judge(example, exchanges, error):
    if not exchanges:
        sys.exit(f"The agent sent the model nothing. {error}")
    replies = [exchange.completion for exchange in exchanges]
    calls, results = [], []
    for exchange, reply in zip(exchanges, replies, strict=True):
        messages = exchange.request["messages"]
        results += [str(message["content"]) for message in messages if message["role"] == "tool"]
        if reply:
            made = reply.choices[0].message.tool_calls or []
            calls += [is_well_formed(call, exchange.request) for call in made]
        else:
            error = f"HTTP {exchange.status}: {exchange.body[-200:].decode(errors='replace')}"
    last = replies[-1] and replies[-1].choices[0]
    answered = not error and last.finish_reason == "stop" and not last.message.tool_calls
    return Trial(
        error=error,
        calls=calls,
        skill_read=any(example.last_line in result for result in results),
        correct=answered and example.is_correct(last.message.content or ""),
        cut=any(reply.choices[0].finish_reason == "length" for reply in replies if reply),
        first_prompt_tokens=replies[0] and replies[0].usage and replies[0].usage.prompt_tokens,
    )


def run_deft(stack, prompt, files, max_steps):
    sent = [{"path": f"/workspace/{path.name}", "data": path.read_bytes()} for path in files]
    run = stack.user().run(prompt, files=sent, budget={"max_steps": max_steps})
    out_of_steps = (
        run.code == "RESOURCE_EXHAUSTED" and len(run.all("assistant_message")) >= max_steps
    )
    return "" if run.code == "OK" or out_of_steps else f"{run.code}: {run.error}"


def sampling(options, seed):
    """What the relay does to every request of a trial, whichever agent made it."""

    def edit(request):
        request |= {"seed": seed, "temperature": 0.7, "max_tokens": options.max_tokens}
        if options.force and request["messages"][-1]["role"] == "user" and request.get("tools"):
            request["tool_choice"] = "required"
        return request

    return edit


def row(skill, agent, trials):
    calls = [call for trial in trials for call in trial.calls]
    tokens = [trial.first_prompt_tokens for trial in trials if trial.first_prompt_tokens]
    cells = [
        f"`{skill}`",
        agent,
        f"{sum(not trial.error for trial in trials)} of {len(trials)}",
        f"{sum(calls)} of {len(calls)}",
        sum(trial.skill_read for trial in trials),
        sum(trial.correct for trial in trials),
        sum(trial.cut for trial in trials),
        f"{statistics.median(tokens):,.0f}" if tokens else "Not reported",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=positive, default=20)
    parser.add_argument("--max-steps", type=positive, default=10)
    parser.add_argument("--max-tokens", type=positive, default=512, help="for each reply")
    parser.add_argument("--force", action="store_true", help="require a call in the first reply")
    parser.add_argument("--agent", choices=["Deft", "Deep Agents"], help="run only this one")
    options = parser.parse_args()

    with live_stack() as stack:
        relay, name = stack.model, stack.config["models"]["main"]["model"]
        with contextlib.closing(DeepAgents(stack.folder, SKILLS, relay.base_url, name)) as peer:
            agents = {"Deft": lambda *job: run_deft(stack, *job), "Deep Agents": peer.run}
            print(
                "| Example | Agent | No protocol error | Well-formed calls | Skill read | Correct "
                "| Cut short | First prompt, tokens |\n|---|---|---|---|---|---|---|---|"
            )
            for agent, run in agents.items():  # In this order, the server's prompt cache serves.
                for example in EXAMPLES if options.agent in (None, agent) else []:
                    trials = []
                    for seed in range(1, options.trials + 1):
                        relay.edit = sampling(options, seed)
                        error = run(example.prompt, example.files, options.max_steps)
                        trials.append(judge(example, relay.take(), error))
                    print(row(example.skill, agent, trials), flush=True)
                    errors = collections.Counter(trial.error for trial in trials if trial.error)
                    for error, count in errors.items():
                        print(f"{count} times: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
