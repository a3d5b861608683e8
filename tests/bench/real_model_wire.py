"""Checks Deft's side of the protocol against llama.cpp, with a model that need not be capable.

A relay makes the server's grammar force a call of each tool in turn. What Deft then stores of each
reply must be what OpenAI's SDK reads from the same bytes. Exits with 1 if any check fails.
Arguments name the tools to force. The default is all.
"""

import sys

from tests.bench.real_model import is_well_formed
from tests.support.live_model import live_stack
from tests.support.protos import events
from tests.support.scripted_model import tool_names

OPTIONAL_TOOLS = ["write_todos", "run_skill_script", "search_threads", "compact_conversation"]
STOP_REASONS = {
    "stop": events.STOP_REASON_END_TURN,
    "tool_calls": events.STOP_REASON_TOOL_CALLS,
    "length": events.STOP_REASON_LENGTH,
}
SEEDS = range(1, 7)  # A small model often runs out of tokens inside a string.


def differences(stored, exchange):
    reply = exchange.completion
    if not reply:
        return [f"HTTP {exchange.status}: {exchange.body[-300:]}"]
    choice, usage = reply.choices[0], reply.usage
    pairs = {
        "text": (stored.text, choice.message.content or ""),
        "calls": (
            [(call.name, call.arguments) for call in stored.tool_calls],
            [(c.function.name, c.function.arguments) for c in choice.message.tool_calls or []],
        ),
        "finish reason": (stored.stop_reason, STOP_REASONS[choice.finish_reason]),
        "input tokens": (stored.usage.input_tokens, usage.prompt_tokens),
        "output tokens": (stored.usage.output_tokens, usage.completion_tokens),
        "cached": (stored.usage.cached_input_tokens, usage.prompt_tokens_details.cached_tokens),
    }
    return [f"{what}: {ours!r}, not {sdk!r}" for what, (ours, sdk) in pairs.items() if ours != sdk]


class Wire:
    def __init__(self, stack):
        self.stack = stack
        self.finish_reasons = []

    def attempt(self, prompt, seed, tool=None, **first):
        """One run, with `first` in its first request. Returns its exchanges and its faults."""

        def edit(request):
            request |= {"seed": seed, "temperature": 0.7, "max_tokens": 24}
            if not self.stack.model.exchanges:
                request |= first
            elif "tools" in request:
                request["tool_choice"] = "none"
            if tool and "tools" in request:
                request["tools"] = [t for t in request["tools"] if t["function"]["name"] == tool]
            return request

        self.stack.model.edit = edit
        run = self.stack.user().run(prompt)
        exchanges = self.stack.model.take()
        faults = [] if run.code == "OK" else [f"{run.code}: {run.error}"]
        steps = [exchange for exchange in exchanges if "tools" in exchange.request]
        stored = run.all("assistant_message")
        if len(stored) != len(steps):
            faults.append(f"{len(stored)} replies were stored of {len(steps)}")
        for message, exchange in zip(stored, steps, strict=False):
            faults += differences(message, exchange)
            self.finish_reasons.append(events.StopReason.Name(message.stop_reason))
        return exchanges, faults

    def check_tool(self, name):
        for seed in SEEDS:
            forced = {"tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 160}
            exchanges, faults = self.attempt(f"Call {name}, briefly.", seed, name, **forced)
            if faults:
                return faults
            choice = exchanges[0].completion.choices[0]
            if choice.finish_reason == "tool_calls":
                call = choice.message.tool_calls[0]
                if not is_well_formed(call, exchanges[0].request):
                    return [f"the call does not fit its schema: {call.function.arguments}"]
                roles = [message["role"] for message in exchanges[-1].request["messages"]]
                return [] if "tool" in roles else ["the result did not go back to the model"]
        return [f"no call was finished in {len(SEEDS)} tries"]


def main():
    failed = []

    def report(check, faults):
        print(f"{check}: {'; '.join(faults) or 'ok'}", flush=True)
        failed.extend(faults)

    with live_stack() as stack:
        stack.configure_agent(tools=OPTIONAL_TOOLS, submit_to="team")
        wire = Wire(stack)
        exchanges, faults = wire.attempt("Hello.", 1, tool_choice="required", max_tokens=160)
        report("Every schema in one grammar", faults)
        report("A text reply", wire.attempt("Hello.", 1, tool_choice="none")[1])
        report("Text cut short", wire.attempt("Hello.", 1, tool_choice="none", max_tokens=2)[1])
        cut = wire.attempt("Hello.", 1, "write_file", tool_choice="required", max_tokens=30)
        report("A call cut short", cut[1])
        for name in sys.argv[1:] or tool_names(exchanges[0].request):
            report(name, wire.check_tool(name))
        seen = {reason: wire.finish_reasons.count(reason) for reason in set(wire.finish_reasons)}
        print(f"Replies compared: {dict(sorted(seen.items()))}")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
