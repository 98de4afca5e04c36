import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolution_workers import Client
from evolution_workers.client.timeouts import Breaker, Unavailable
from evolution_workers.contracts.errors import NotFound
from evolution_workers.learning.recall import common_topic, phrase_fit, topic
from tests.support.outcomes import successes

some_terms = st.frozensets(st.sampled_from(["refund", "order", "plant", "water", "get", "card"]))


@given(some_terms, some_terms)
def test_a_phrase_fits_only_a_task_that_shares_a_term(phrase, task):
    assert 0 <= phrase_fit(phrase, task) <= 1
    assert phrase_fit(phrase, task - phrase) == 0


@given(some_terms, some_terms)
def test_a_task_that_holds_a_whole_phrase_fits_however_long_it_is(phrase, rest):
    phrase |= {"basket"}
    assert phrase_fit(phrase, phrase | rest | {f"word{n}" for n in range(200)}) > 0


def test_one_tasks_particulars_are_not_the_common_topic():
    goals = ["Refund Ann's lamp", "Refunding the chair", "A refund for the desk"]
    assert common_topic(goals) == topic("refund")
    assert not common_topic(goals[:1])


def test_a_hung_call_is_given_up_and_the_next_is_not_even_tried():
    breaker, never, calls = Breaker(), threading.Event(), []
    for call in (never.wait, lambda: calls.append(1)):
        with pytest.raises(Unavailable, match="no answer"):
            breaker.call(0.05, call)
    assert not calls
    never.set()


def test_a_refusal_starts_no_cool_off():
    def refuse():
        raise NotFound("no such Skill")

    breaker = Breaker()
    with pytest.raises(NotFound):
        breaker.call(30, refuse)
    assert breaker.call(30, lambda: 7) == 7


def test_a_longer_form_of_a_learned_skill_is_not_served_beside_it(workspace):
    both = ("get_order", "cancel_order", "refund_order")
    workspace.learn(successes(3, tools=both[:2]), successes(3, start=3, tools=both))
    assert len(workspace.skill_names()) == 2
    found = Client(workspace.path).recall("Cancel the order")
    assert [skill.name for skill in found.skills] == ["cancel-order"]
