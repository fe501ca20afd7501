"""What every engine must do, on real transformers and real vLLM with a tiny random model."""

from collections import Counter
from dataclasses import replace

import pytest
from scipy import stats

from evalplan.runner.engine_process import running_engine
from evalplan.runner.engines.base import ModelSpec, Request
from evalplan.runner.preflight import preflight
from tests.support.tiny_model import save_adapter

ENGINES = [
    pytest.param("transformers", marks=pytest.mark.model),
    pytest.param("vllm", marks=pytest.mark.vllm),
]
PROMPTS = ["Hi", "A rather longer question, with padding for the others?", "Three", "Hi"]


def request(user="Hi", **fields):
    return Request("b", "0", 0, user, **({"seed": 0, "max_tokens": 12} | fields))


def ask(engine, requests):
    outcomes = dict(engine.generate(requests))
    return [outcomes[index] for index in range(len(requests))]


def tokens_of(tokenizer, user):
    text = f"<s>[2026-01-01]<user>{user}<assistant>"
    return tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids


def greedy_by_generate(model, tokenizer, user):
    prompt = tokens_of(tokenizer, user)
    output = model.generate(prompt, do_sample=False, repetition_penalty=1.0, max_new_tokens=12)
    return tokenizer.decode(output[0, prompt.shape[1] :], skip_special_tokens=True)


def readable(text):
    """Engines differ in how many replacement characters a broken byte sequence becomes."""
    return text.replace("\ufffd", "")


@pytest.fixture(scope="module")
def oracle(tiny):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    return AutoModelForCausalLM.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)


@pytest.fixture(scope="module", params=ENGINES)
def spec(request, tiny):
    pytest.importorskip(request.param)
    unsettled = ModelSpec("tiny", request.param, str(tiny), context=256)
    return preflight(unsettled, [])


@pytest.fixture(scope="module")
def engine(spec):
    with running_engine(spec) as running:
        yield running


def test_greedy_answers_match_generate_with_one_bos(engine, oracle):
    replies = ask(engine, [request(user) for user in PROMPTS])
    for user, reply in zip(PROMPTS, replies, strict=True):
        assert readable(reply.text) == readable(greedy_by_generate(*oracle, user))
        assert reply.prompt_tokens == tokens_of(oracle[1], user).shape[1]
    assert (replies[0].finish_reason, replies[0].reply_tokens) == ("length", 12)


def test_hundreds_of_seeded_requests_depend_on_their_own_seed_alone(engine):
    requests = [
        request(PROMPTS[n % 3], seed=2**51 + n, temperature=1.0, max_tokens=6 + n % 7)
        for n in range(300)
    ]
    together = [reply.text for reply in ask(engine, requests)]
    assert len(set(together)) > 280
    assert [reply.text for reply in ask(engine, requests[::-23])] == together[::-23]


@pytest.mark.parametrize("limit", [{}, {"top_k": 3}, {"top_p": 0.5}])
def test_samples_follow_the_models_distribution(engine, oracle, limit):
    model, tokenizer = oracle
    logits = model(tokens_of(tokenizer, "Hi")).logits[0, -1].detach().double()
    chances, tokens = (logits / 0.7).softmax(0).sort(descending=True)
    kept = limit.get("top_k") or int((chances.cumsum(0) - chances < limit.get("top_p", 2)).sum())
    expected = Counter()
    for chance, token in zip(chances[:kept] / chances[:kept].sum(), tokens, strict=False):
        text = readable(tokenizer.decode([token], skip_special_tokens=True))
        expected[text] += 400 * float(chance)
    requests = [request(seed=n, temperature=0.7, max_tokens=1, **limit) for n in range(400)]
    seen = Counter(readable(reply.text) for reply in ask(engine, requests))
    assert seen.keys() <= expected.keys()
    common = [text for text in expected if expected[text] >= 8]
    bins = [[counts[text] for text in common] for counts in (seen, expected)]
    if len(common) < len(expected):
        bins = [[*counts, 400 - sum(counts)] for counts in bins]
    assert len(bins[0]) > 1
    assert stats.chisquare(*bins).pvalue > 0.001


def test_guided_choice(engine):
    allowed = ("Answer: 1", "Answer: 10", "Answer: B")
    requests = [request(seed=n, temperature=2.0, max_tokens=16, allowed=allowed) for n in range(90)]
    replies = ask(engine, [*requests, request(allowed=("yes",)), request()])
    assert {reply.text for reply in replies[:90]} == set(allowed)
    assert {reply.finish_reason for reply in replies[:91]} == {"stop"}
    assert replies[90].text == "yes" != replies[91].text


def test_a_stop_string_ends_the_reply_and_is_left_out(engine):
    (whole,) = ask(engine, [request(max_tokens=60)])
    pairs = (whole.text[n : n + 2] for n in range(3, 40))
    stop = next(pair for pair in pairs if pair.isascii())
    (cut,) = ask(engine, [request(max_tokens=60, stop=("never written", stop))])
    assert (cut.text, cut.finish_reason) == (whole.text.partition(stop)[0], "stop")
    assert cut.reply_tokens < whole.reply_tokens


def test_a_lora_adapter_changes_the_answers_as_merging_it_would(spec, tiny, tmp_path):
    from safetensors.torch import load_file
    from transformers import AutoModelForCausalLM, AutoTokenizer

    adapter = save_adapter(tmp_path / "adapter", tiny)
    merged, tokenizer = (
        AutoModelForCausalLM.from_pretrained(tiny),
        AutoTokenizer.from_pretrained(tiny),
    )
    before = [greedy_by_generate(merged, tokenizer, user) for user in PROMPTS]
    lora = load_file(adapter / "adapter_model.safetensors")
    for name, weight in merged.named_parameters():
        stem = f"base_model.model.{name.removesuffix('.weight')}"
        if f"{stem}.lora_A.weight" in lora:
            weight.data += lora[f"{stem}.lora_B.weight"] @ lora[f"{stem}.lora_A.weight"]
    after = [greedy_by_generate(merged, tokenizer, user) for user in PROMPTS]
    with running_engine(replace(spec, adapter=str(adapter))) as tuned:
        replies = ask(tuned, [request(user) for user in PROMPTS])
    assert [readable(reply.text) for reply in replies] == list(map(readable, after))
    assert after != before
