import threading

import pytest

from toolkit.base import threads


def test_results_keep_their_order_though_a_later_one_is_ready_first(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    second_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_done.wait(30)
        second_done.set()
        return number * 10

    assert list(threads.in_threads(work, range(5))) == [(n, n * 10) for n in range(5)]


def test_work_stays_a_few_items_ahead_and_an_error_waits_for_its_turn(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    numbers = iter(range(100))
    results = threads.in_threads(lambda number: 1 / (1 - number), numbers)
    assert next(results) == (0, 1)
    assert next(numbers) == 3
    with pytest.raises(ZeroDivisionError):
        next(results)
