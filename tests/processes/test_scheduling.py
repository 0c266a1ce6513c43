"""The policy by which a process polls or sleeps, fed with made-up measurements."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from manyenv.executors.processes.scheduling import Waiter

MS = 1_000_000


def share_polled(waiter, steps, work, loss, wake=0):
    """The share of the time that goes to steps that poll. `loss(step)` is what polling loses."""
    polled = total = 0
    for step in range(steps):
        lost = loss(step) if waiter.polls else 0
        polled += waiter.polls * (work + lost)
        duration = work + (lost if waiter.polls else wake)
        total += duration
        waiter.note(duration, lost)
    return polled / total


def test_a_rare_interruption_does_not_end_polling():
    assert share_polled(Waiter(), 5000, MS // 10, lambda step: 3 * MS * (step % 500 == 0)) == 1


def test_the_hand_over_of_a_very_short_step_is_no_loss():
    assert share_polled(Waiter(), 5000, 10_000, lambda step: 20_000) == 1


def test_polling_goes_on_despite_a_loss_where_sleeping_is_slower_still():
    assert (
        share_polled(Waiter(), 20_000, MS // 10, lambda step: 3 * MS * (step % 10 == 0), MS) > 0.9
    )


@pytest.mark.parametrize("work", [MS // 10, MS, 5 * MS])
def test_on_a_busy_core_polling_is_rare_and_it_resumes_when_the_core_is_free(work):
    waiter, steps = Waiter(), 4000 * MS // work
    assert share_polled(waiter, steps, work, lambda step: 3 * MS) < 0.06
    share_polled(waiter, steps, work, lambda step: 0)
    assert waiter.polls


@given(st.lists(st.tuples(st.integers(1, 10**10), st.floats(0, 1))))
def test_whatever_came_before_a_rest_ends_within_two_seconds_of_steps(history):
    waiter = Waiter()
    for duration, share in history:
        waiter.note(duration, int(share * duration))
    waiter.note(2000 * MS, 0)
    assert waiter.polls
