import pytest

from evalplan.errors import InputError
from evalplan.runner.engines.base import ModelSpec, Request
from evalplan.runner.engines.prompt_encoder import PromptEncoder
from evalplan.runner.preflight import preflight
from tests.support.tiny_model import save_tiny_model

pytestmark = pytest.mark.model


def spec(folder, **fields):
    return ModelSpec("m", "transformers", str(folder), **fields)


def request(user="Hi", max_tokens=10, **fields):
    return Request("b", "7", 0, user, 0, max_tokens, **fields)


def test_auto_settings_are_settled(tiny):
    settled = preflight(spec(tiny), [request("x" * 250)])
    assert (settled.dtype, settled.context, settled.chat_template) == ("float32", 512, True)
    assert preflight(spec(tiny), [request()]).context == 256


def test_the_date_is_frozen_and_bos_comes_once(tiny):
    encoder = PromptEncoder(spec(tiny, template_date="2001-02-03"))
    assert encoder.render("S", "U") == "<s>[2001-02-03]<system>S<user>U<assistant>"
    assert encoder.encode("S", "U").token_ids.count(0) == 1


def test_a_base_model_gets_plain_text_and_its_bos(tmp_path, tiny):
    base = save_tiny_model(tmp_path, template=None)
    for plain in (spec(base), spec(tiny, chat_template=False)):
        encoder = PromptEncoder(plain)
        assert encoder.tokenizer.decode(encoder.encode("S", "U").token_ids) == "<s>S\n\nU"
    with pytest.raises(InputError, match="no chat template"):
        preflight(spec(base, chat_template=True), [])


@pytest.mark.parametrize(
    ("fields", "asked", "message"),
    [
        ({}, request(max_tokens=500), "item 7 of b .* over the context of 512"),
        ({"context": 40}, request(max_tokens=20), "over the context of 40"),
        ({"context": 4096}, request(), "has only 512"),
        ({}, request(max_tokens=4, allowed=("Answer: B",)), "can take 10 tokens"),
        ({"adapter": "."}, request(), "no adapter_config.json"),
    ],
)
def test_refusals(tiny, fields, asked, message):
    with pytest.raises(InputError, match=f"models.m: .*{message}"):
        preflight(spec(tiny, **fields), [asked])


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages[-1].content }}", "drops the system prompt"),
        ("{{ raise_exception('No system role') }}", "No system role"),
    ],
)
def test_a_template_that_cannot_take_the_system_prompt(tmp_path, template, message):
    with pytest.raises(InputError, match=message):
        preflight(spec(save_tiny_model(tmp_path, template)), [request(system="Be brief.")])
