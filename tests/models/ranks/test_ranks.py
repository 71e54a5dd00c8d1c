"""Ranks as threads on one store. `tests/end_to_end/test_launchers.py` has real launchers."""

import os
import pickle
import threading
from contextlib import contextmanager

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributed import HashStore

from harness_config import Chat, EvaluatorConfig, ModelError
from harness_models import Decoding, Generate, ModelIdentity, Reply, ScoreContinuation
from harness_models.ranks.backend import END, Leading, follow
from harness_models.ranks.group import RankGroup, own_device


class Echo:
    """It lets another rank get a share first, and repeats each request."""

    def __init__(self, weights, joined, is_leading):
        self._weights, self._joined, self._is_leading = weights, joined, is_leading

    def identity(self):
        if not self._is_leading:
            self._joined.set()
        return ModelIdentity("echo", {"weights": self._weights})

    def check(self, requests):
        pass

    def respond(self, requests):
        self._joined.wait(0.05)
        return ((index, Reply(repr(request))) for index, request in enumerate(requests))

    def close(self):
        pass


@contextmanager
def ranks(*weights):
    store, config, joined = HashStore(), EvaluatorConfig(device="cpu"), threading.Event()
    groups = [RankGroup(rank, len(weights), store) for rank in range(len(weights))]
    factories = [lambda _, w=w, r=r: Echo(w, joined, r == 0) for r, w in enumerate(weights)]
    threads = [
        threading.Thread(target=follow, args=(group, factory, lambda _: config))
        for group, factory in zip(groups[1:], factories[1:], strict=True)
    ]
    for thread in threads:
        thread.start()
    try:
        yield Leading(groups[0], factories[0], config)
    finally:
        groups[0].post(END, ())
        for thread in threads:
            thread.join()


texts = st.text("ab", max_size=3)
chats = texts.map(lambda text: Chat.of([{"role": "user", "content": text}]))
requests = st.builds(Generate, texts | chats, st.just(Decoding(extra={"seed": 1}))) | st.builds(
    ScoreContinuation, texts, texts
)


@settings(max_examples=8)
@given(calls=st.lists(st.lists(requests, min_size=1), max_size=2), size=st.integers(1, 3))
def test_each_request_is_answered_once(calls, size):
    with ranks(*["same"] * size) as backend:
        for call in calls:
            answered = sorted((index, reply.text) for index, reply in backend.respond(call))
            assert answered == [*enumerate(map(repr, call))]


def test_a_rank_with_other_weights_answers_nothing():
    with ranks("old", "new") as backend, pytest.raises(ModelError, match=r"rank 1: .* not those"):
        for _ in range(100):  # Until that rank takes a share.
            list(backend.respond([ScoreContinuation(str(n), "a") for n in range(8)]))


def test_a_message_may_be_large_but_holds_no_code():
    group = RankGroup(0, 2, HashStore())
    group.push("queue", "a" * 10**7)
    assert (len(group.pop("queue")), group.pop("queue")) == (10**7, None)
    group.push("queue", os.getcwd)
    with pytest.raises(pickle.UnpicklingError):
        group.pop("queue")


@pytest.mark.parametrize(
    ("rank", "asked", "own"),
    [
        *[(1, asked, "cuda:1") for asked in ("auto", "cuda", "cuda:0")],
        *[(0, "auto", "cuda:0"), (0, "cuda:1", "cuda:1"), (1, "cpu", "cpu")],
    ],
)
def test_each_rank_has_its_own_device(rank, asked, own, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
    for name in ("RANK", "LOCAL_RANK"):
        monkeypatch.setenv(name, str(rank))
    assert own_device(asked) == own
