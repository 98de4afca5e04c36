"""The JSON object in a model's reply, whatever it wrote around it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolution_workers.reflectors.provider import extract_json

AWKWARD = st.lists(st.sampled_from(["{", "}", '"', "\\", "```", "\n", "<think>", "</think>", "é"]))
OBJECTS = st.dictionaries(st.text(max_size=4), AWKWARD.map("".join) | st.just({"a": 1}), min_size=1)


@given(
    OBJECTS,
    st.sampled_from(
        [
            "@",
            "```json\n@\n```",
            "Here is {the} answer, not {}: @ Anything else?",
            '<think>Maybe {"draft": "a long one, and longer still than most"} or {</think>\n@',
            'Opened earlier {"draft": "a long one, and longer still"} {"x</think>\n```\n@\n```',
            'It has the form {"steps": ...}\n```json\n@\n```',
        ]
    ),
    st.sampled_from([None, 2]),
)
def test_the_object_is_found_whatever_surrounds_it(value, wrapping, indent):
    text = json.dumps(value, indent=indent)
    assert extract_json(wrapping.replace("@", text)) == text


@pytest.mark.parametrize(
    "text", ["", "No.", '{"a": {"b": 1}, "c": "cu', '{"a": x, "b": {"c": 1}}', '<think>{"a": 1}']
)
def test_no_fragment_passes_for_the_reply(text):
    assert extract_json(text) == text
