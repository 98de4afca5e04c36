"""Each call fits max_call_tokens, the server's context and the model's need to think."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolution_workers.jobs.metering import Meter
from evolution_workers.jobs.retrying import retried
from evolution_workers.ledger.budget import ROLLING
from evolution_workers.reflectors import http_faults
from evolution_workers.reflectors.limits import TokenLimits
from evolution_workers.reflectors.provider import Completion, Request, TooLong
from tests.support.model_server import Fault
from tests.support.outcomes import failures, sensible


def request(prompt_tokens, reply_tokens=1000):
    return Request("reading", "", "word" * prompt_tokens, None, reply_tokens)


def ask(context, asked):
    return retried(lambda: Meter(context, "", ROLLING, "subject").complete(asked), 1)


def small_server(context, respond, chars_per_token=4, names_it=True):
    """As vLLM does, it refuses a call whose prompt and reply limit pass its context."""

    def answer(call):
        if len(call.system + call.user) / chars_per_token + call.body["max_tokens"] <= context:
            return respond(call)
        said = f"This model's maximum context length is {context} tokens. Reduce max_tokens."
        return Fault(400, said if names_it else "The prompt is too long.")

    return answer


def thinker(needs, inline=False):
    def answer(call):
        limit = call.body["max_tokens"]
        cut, used = limit < needs, min(limit, needs)
        text = ("<think>" + "Hmm." * used if inline else "") + ("" if cut else "</think>{}")
        choice = {"message": {"content": text}, "finish_reason": "length" if cut else "stop"}
        usage = {"prompt_tokens": len(call.user) // 4, "completion_tokens": used}
        return Fault(200, body={"choices": [choice], "usage": usage})

    return answer


@pytest.mark.parametrize(
    ("kind", "entry", "context"),
    [
        ("openai", {"max_model_len": 4096}, 4096),
        ("openai", {"meta": {"n_ctx": 8192, "n_ctx_train": 65536}}, 8192),
        ("openai", {"owned_by": "llamacpp", "meta": {"n_ctx_train": 65536}}, 6144),
        ("openai", {"context_length": 128_000}, 128_000),
        ("openai", {"max_model_len": "long"}, None),
        ("openai", {"meta": 3}, None),
        ("openai", {}, None),
        ("anthropic", {"max_input_tokens": 200_000, "max_tokens": 8192}, 200_000),
        ("anthropic", {}, None),
    ],
)
def test_the_server_tells_its_context(workspace, model, kind, entry, context):
    model.models = [{"id": "other", "max_model_len": 512}, {"id": "m"} | entry]
    model.props = {"default_generation_settings": {"n_ctx": 6144}}
    with workspace.use_model(model, model=f"{kind}:m").context() as shared:
        assert shared.server_limits().call_tokens == min(context or 32_000, 32_000)
        assert shared.provider().context_tokens() == context


@pytest.mark.parametrize(
    ("said", "context"),
    [
        ("'max_tokens' is too large: 8000. This model's maximum context length is 4096 tokens "
         "and your request has 2778 input tokens (8000 > 4096 - 2778).", 4096),
        ("max_tokens=9000 cannot be greater than max_model_len=max_total_tokens=8192.", 8192),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
        ({"message": "the request exceeds the available context size", "n_ctx": 4096}, 4096),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("input length and `max_tokens` exceed context limit: 188059 + 20000 > 200000", 200_000),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096", 4096),
        ("Your input exceeds the context window of this model.", None),
    ],
)  # fmt: skip
def test_an_overflow_names_the_context(said, context):
    said = http_faults.explanation({"error": said})
    assert http_faults.is_overflow(400, said) and not http_faults.longest_reply(said)
    assert http_faults.context_tokens(said) == context


@pytest.mark.parametrize("chars_per_token", [4, 2.5])
@pytest.mark.parametrize("tells", ["in its list", "in its error", "never"])
def test_a_4k_server_works_and_its_refusals_are_free(workspace, model, tells, chars_per_token):
    model.models = [{"id": "m", "max_model_len": 4096 if tells == "in its list" else None}]
    model.respond = small_server(4096, sensible, chars_per_token, tells != "never")
    workspace.use_model(model).learn(failures(3))
    assert (len(workspace.model_lessons()), workspace.status()["calls"]) == (1, 3)


def test_a_prompt_that_does_not_fit_costs_nothing_and_a_shorter_one_is_sent(workspace, model):
    model.respond = small_server(8192, lambda call: "Read.")
    with workspace.use_model(model).context() as context:
        with pytest.raises(TooLong, match="max_call_tokens, which is 32,000"):
            ask(context, request(31_500))
        assert model.requests == []
        with pytest.raises(TooLong, match="server's context, which is 8,192"):
            ask(context, request(20_000))
        assert ask(context, request(context.limits.prompt_room(1000))).text == "Read."
    assert (len(model.requests), workspace.status()["calls"]) == (2, 1)


@pytest.mark.parametrize(
    "said",
    [
        "max_tokens is too large: 13000. This model supports at most 4096 completion tokens",
        "max_tokens: 13000 > 4096, which is the maximum allowed number of output tokens for m",
        "`max_tokens` must be less than or equal to `4096`, which is less than the context_window",
    ],
)
def test_a_models_longest_reply_is_learned(workspace, model, said):
    model.respond = lambda call: Fault(400, said) if call.body["max_tokens"] > 4096 else "Read."
    with workspace.use_model(model).context() as context:
        ask(context, request(10))
        ask(context, request(20_000))
    assert [call.body["max_tokens"] for call in model.requests] == [13_000, 4096, 4096]


def test_a_reasoning_model_answers_a_short_prompt_at_once(workspace, model):
    model.respond = thinker(10_000)
    with workspace.use_model(model).context() as context:
        assert not ask(context, request(2000)).truncated
        assert context.limits.prompt_room(1000) < 32_000 - 11_000


@pytest.mark.parametrize("inline", [False, True])
def test_one_cut_reply_teaches_all_threads_to_leave_room_for_thought(workspace, model, inline):
    model.respond = thinker(10_000, inline)
    with workspace.use_model(model).context() as context:
        full = request(context.limits.prompt_room(1000))

        def read(_):
            with suppress(TooLong):
                assert ask(context, full).truncated
            return ask(context, request(context.limits.prompt_room(1000))).truncated

        with ThreadPoolExecutor(8) as pool:
            assert not any(pool.map(read, range(8)))
    assert workspace.status()["calls"] == 1 + 8


def test_a_reply_that_is_merely_long_takes_no_room_from_prompts():
    limits, text = TokenLimits(32_000), json.dumps(["A finding."] * 1000)
    limits.learn_from_reply(request(9000), Completion(text, 9000, len(text) // 3, truncated=True))
    assert limits.prompt_room(1000) == 31_000


def test_prompts_shrink_when_the_server_counts_more_tokens_than_we_do():
    limits = TokenLimits(32_000)
    limits.learn_from_reply(request(9000), Completion("{}", 18_000, 1, truncated=False))
    assert limits.prompt_room(2000) == 15_000


@given(
    st.integers(2000, 64_000),
    st.none() | st.integers(1024, 64_000),
    st.integers(1, 40_000),
    st.integers(0, 40_000),
    st.floats(0, 1),
)
def test_whatever_fits_the_room_is_sent_within_the_bound(most, context, reply, thought, share):
    limits = TokenLimits(most)
    limits.context_tokens = context
    limits.learn_from_reply(request(1), Completion("", 1, thought, truncated=False))
    room = limits.prompt_room(reply)
    prompt = int(room * share)
    limit = limits.reply_limit(request(prompt, reply))
    assert min(reply, limits.call_tokens // 2) <= limit <= limits.call_tokens - prompt
    with pytest.raises(TooLong):
        limits.reply_limit(request(room + 1, reply))
