"""The OpenAI-compatible client against a scripted server: requests, gateway quirks and failures."""

import email.utils
import json
import socket
import time

import pytest

from tests.support.scripted_model import DONE, Reply, call, delta, error, say


def fragment(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def write(path):
    return json.dumps({"file_path": path, "content": "x"})


A, B = write("a"), write("b")
END = [delta("tool_calls"), DONE]

TWO_CALLS = {
    "interleaved": [
        fragment("write_file", "", index=0, id="1"),
        fragment("write_file", B[:9], index=1, id="2"),
        fragment(None, A, index=0),
        fragment(None, B[9:], index=1),
        *END,
    ],
    "index missing": [
        fragment("write_file", A[:9], id="1"),
        fragment(None, A[9:]),
        fragment("write_file", B, id="2"),
        *END,
    ],
    "index always 0": [
        fragment("write_file", A, index=0, id="1"),
        fragment("write_file", B[:9], index=0, id="2"),
        fragment(None, B[9:], index=0),
        *END,
    ],
    "id and name repeated": [
        fragment("write_file", A[:9], index=0, id="1"),
        fragment("write_file", A[9:], index=0, id="1"),
        fragment("write_file", B, index=1, id="2"),
        *END,
    ],
    "no ids": [fragment("write_file", A, id=""), fragment("write_file", B, id=""), *END],
    "one id for both": [
        fragment("write_file", A, index=0, id="1"),
        fragment("write_file", B, index=1, id="1"),
        *END,
    ],
    "one id and one index for both": [
        fragment("write_file", A, index=0, id="call_0"),
        fragment("write_file", "", index=0, id="call_0"),
        fragment(None, B[:9], index=0),
        fragment(None, B[9:], index=0),
        *END,
    ],
    "an empty object first": [
        fragment("write_file", {}, index=0, id="1"),
        fragment(None, A, index=0),
        fragment("write_file", B, index=1, id="2"),
        *END,
    ],
    "whole arguments sent again": [
        fragment("write_file", A, index=0, id="1"),
        fragment("write_file", B, index=1, id="2"),
        fragment("write_file", B, index=1, id="2"),
        *END,
    ],
    "stop despite calls": [
        fragment("write_file", A, id="1"),
        fragment("write_file", B, id="2"),
        delta("stop"),
        DONE,
    ],
    "arguments as objects": [
        fragment("write_file", json.loads(A), index=0, id="1"),
        fragment("write_file", json.loads(B), index=1, id="2"),
        *END,
    ],
    "comments and no [DONE]": [
        b": OPENROUTER PROCESSING\r\n\r\n",
        fragment("write_file", A, index=0, id="1"),
        b":\n\n",
        fragment("write_file", B, index=1, id="2"),
        delta("tool_calls"),
    ],
}


@pytest.mark.parametrize("parts", TWO_CALLS.values(), ids=TWO_CALLS)
def test_every_gateways_way_of_streaming_two_calls(ada, model, parts):
    model.queue(Reply(parts))
    assert ada.run(thread_id="t").answer == "Done."
    assert ada.paths() == ["/workspace/a", "/workspace/b"]

    assistant, *results = model.requests[1]["messages"][2:]
    ids = [made["id"] for made in assistant["tool_calls"]]
    assert [json.loads(made["function"]["arguments"]) for made in assistant["tool_calls"]] == [
        json.loads(A),
        json.loads(B),
    ]
    assert [result["tool_call_id"] for result in results] == ids
    assert len(set(ids) - {""}) == 2


@pytest.mark.parametrize(
    "choices", [{"choices": []}, {"choices": None}, {}], ids=["empty", "null", "absent"]
)
def test_usage_comes_after_the_finish(ada, model, choices):
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 64},
        "completion_tokens_details": {"reasoning_tokens": 8},
    }
    tail = [{"usage": usage, **choices}, DONE]
    model.queue(
        Reply([fragment("ls", "{}", id="1"), delta("tool_calls"), *tail]),
        Reply([delta("stop"), *tail]),
    )
    total = ada.run().one("run_finished").usage
    assert (
        total.input_tokens,
        total.output_tokens,
        total.cached_input_tokens,
        total.reasoning_tokens,
    ) == (200, 40, 128, 16)


def test_reasoning_and_signatures_go_back_unchanged_to_their_own_model_only(stack, ada, model):
    stack.configure(
        models={"other": stack.config["models"]["main"]}, agents={"other": {"model": "other"}}
    )
    signature = {"google": {"thought_signature": "c2ln=="}}
    encrypted = {"type": "reasoning.encrypted", "data": "ZGF0YQ==", "index": 1}
    text = {"type": "reasoning.text", "index": 0}
    parts = [
        delta(
            reasoning_content="Let me ",
            reasoning="I will ",
            reasoning_details=[text | {"text": "Th"}],
        ),
        delta(
            reasoning_content="think.",
            reasoning="look.",
            reasoning_details=[text | {"text": "us."}],
        ),
        delta(reasoning_content=None, reasoning_details=[text | {"signature": "abc"}, encrypted]),
        fragment("ls", "{}", index=0, id="1", extra_content=signature),
    ]
    model.queue(Reply([*parts, *END]))
    assert ada.run(thread_id="t").deltas == ["Done."]
    stack.restart("agent")
    ada.run(thread_id="t")
    ada.run(thread_id="t", agent="other")

    made = {"id": "1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    plain = {"role": "assistant", "content": None, "tool_calls": [made]}
    replayed = plain | {
        "reasoning_content": "Let me think.",
        "reasoning": "I will look.",
        "reasoning_details": [text | {"text": "Thus.", "signature": "abc"}, encrypted],
        "tool_calls": [made | {"extra_content": signature}],
    }
    assert [request["messages"][2] for request in model.requests[1:]] == [replayed, replayed, plain]


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, {}),
        ({"max_tokens": 50, "temperature": 0}, {"max_tokens": 50, "temperature": 0}),
        ({"max_completion_tokens": 60}, {"max_completion_tokens": 60}),
        ({"model": "gpt-5.5-mini"}, {"reasoning_effort": "none"}),
        ({"model": "gpt-5.5", "reasoning_effort": "low"}, {"reasoning_effort": "low"}),
        ({"model": "gpt-5.2"}, {}),
    ],
)
def test_only_the_settings_that_apply_are_sent(stack, ada, model, settings, sent):
    stack.configure_model(**settings)
    ada.run()
    optional = {
        key: value
        for key, value in model.requests[0].items()
        if key not in ("model", "messages", "tools")
    }
    assert optional == {"stream": True, "stream_options": {"include_usage": True}, **sent}


def test_the_request_has_the_key_the_text_as_typed_and_one_connection(stack, ada, model):
    stack.environment["TEST_KEY"] = "sk-secret\n"
    stack.configure_model(api_key_env="TEST_KEY", base_url=model.base_url + "/?api-version=1")
    model.queue(call("ls"), call("ls"), error(401, "Incorrect API key: sk-secret"))
    message = 'a "quoted" \\ {} \0 line\n账 😀'
    run = ada.run(message)

    assert model.received[0].path == "/v1/chat/completions?api-version=1"
    assert model.received[0].headers["Authorization"] == "Bearer sk-secret"
    assert model.requests[0]["messages"][1] == {"role": "user", "content": message}
    assert len({received.client_port for received in model.received}) == 1
    assert (run.code, run.error) == (
        "FAILED_PRECONDITION",
        "the model main: HTTP 401: Incorrect API key: [API key]",
    )
    assert (len(model.requests), "sk-secret" in stack.log("agent")) == (3, False)


PARTIAL = [delta(content="Partial"), fragment("write_file", A, index=0, id="1")]
FAILED_ATTEMPTS = {
    "HTTP 500: boom": error(500, "boom"),
    "HTTP 429: slow down": error(429, "slow down"),
    "HTTP 502: <html>": Reply([b"<html>Bad gateway</html>"], 502),
    "reported an error: overloaded": Reply(
        [*PARTIAL, {"error": {"code": 502, "message": "overloaded"}}, DONE]
    ),
    "ended before the reply was finished": Reply(PARTIAL),
    "ended before": Reply([*PARTIAL, DONE]),
    "outstanding read data": Reply(PARTIAL, cut=True),
    "not valid JSON": Reply([*PARTIAL, b"data: {oops\n\n", *END]),
    "no event stream, but: Sign in": Reply([b"Sign in"]),
}


@pytest.mark.parametrize("cause", FAILED_ATTEMPTS)
def test_a_failed_attempt_runs_nothing_and_is_tried_again(ada, model, cause):
    model.queue(FAILED_ATTEMPTS[cause])
    run = ada.run(thread_id="t")
    assert cause in run.one("model_retried").cause
    assert (run.answer, ada.paths()) == ("Done.", [])
    assert model.received[0].body == model.received[1].body


def test_retries_back_off_and_give_up(stack, ada, model):
    stack.configure_model(max_retries=3, retry_delay="10ms", max_retry_delay="25ms")
    model.otherwise = lambda _: error(503, "down")
    run = ada.run()
    assert (run.code, run.error) == (
        "UNAVAILABLE",
        "the model main: gave up after 4 attempts: HTTP 503: down",
    )
    for retried, ceiling in zip(run.all("model_retried"), (10, 20, 25), strict=True):
        assert 0.74 * ceiling <= retried.delay.ToMicroseconds() / 1000 <= ceiling


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_retry_after_is_honoured(ada, model, form):
    not_before = []

    def refuse(_):
        now = time.time()
        header, until = {
            "seconds": ({"Retry_After": "1"}, now + 1),
            "milliseconds": ({"Retry_After": "30", "retry_after_ms": "700"}, now + 0.7),
            "date": (
                {"Retry_After": email.utils.formatdate(int(now) + 2, usegmt=True)},
                int(now) + 2,
            ),
        }[form]
        not_before.append(until)
        return error(429, "wait", **header)

    model.queue(refuse, lambda _: say("Early." if time.time() < not_before[0] else "In time."))
    run = ada.run()
    assert run.answer == "In time."
    assert run.one("model_retried").delay.seconds <= 2


def test_a_wait_past_the_limit_or_a_refusal_fails_at_once(ada, model):
    model.queue(
        error(429, "quota", Retry_After="3600"),
        Reply([{"error": {"code": 400, "message": "too long"}}]),
    )
    assert (
        "asked to wait 1h, which is more than max_retry_delay: HTTP 429: quota" in ada.run().error
    )
    assert "reported an error: too long" in ada.run().error
    assert len(model.requests) == 2


@pytest.mark.parametrize("limit", ["idle_timeout", "request_timeout"])
def test_a_stalled_model_times_out(stack, ada, model, gate, limit):
    stack.configure_model(max_retries=1, **{limit: "300ms"})
    model.otherwise = lambda _: Reply([delta(content="Hm"), gate])
    run = ada.run()
    assert (run.code, len(run.all("model_retried"))) == ("DEADLINE_EXCEEDED", 1)


def test_a_response_that_stays_open_after_done_is_complete(ada, model, gate):
    model.queue(Reply([*say("Whole.").parts, gate]))
    assert ada.run().answer == "Whole."


def test_a_reply_cut_by_the_output_limit_says_so(stack, ada, model):
    model.queue(Reply([fragment("write_file", A[:20], id="1"), delta("length"), DONE]))
    model.queue(Reply([delta(content="Half an ans"), delta("length"), DONE]))
    result = stack.deft("run", "Go.")
    assert result.stderr.count("the model reached its output limit") == 2
    assistant, told = model.requests[1]["messages"][2:]
    assert assistant["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "cut off by your output limit" in told["content"]


@pytest.mark.parametrize("name", ["", "ls <|channel|>x.y"])
def test_a_malformed_name_is_not_sent_back_as_one(ada, model, name):
    model.queue(Reply([fragment(name, "{}", id="1"), *END]))
    assert f'there is no tool "{name}"' in ada.run().results[0].content
    assert model.requests[1]["messages"][2]["tool_calls"][0]["function"]["name"] == "malformed_name"


def test_a_model_on_loopback_is_not_reached_through_a_proxy(stack, ada):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        stack.environment = {"no_proxy": "", "NO_PROXY": ""}
        stack.environment["http_proxy"] = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert ada.run().answer == "Done."
