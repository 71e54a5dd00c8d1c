"""A backend whose answers depend on the request alone, and whose faults a test can choose.

It reads its faults from the environment, so that "the same command" can behave differently.
"""

import json
import os
import signal
import time
import zlib
from pathlib import Path

from harness_config import ModelError
from harness_models import Failure, Generate, Likelihood, ModelIdentity, Reply


class Scripted:
    def __init__(self, config):
        self._arguments = config.model_args

    def identity(self):
        return ModelIdentity("org/scripted", {"weights": self._arguments.get("weights")}, "abc123")

    def apply_chat_template(self, messages):
        return "".join(f"<{message['role']}>{message['content']}" for message in messages)

    def check(self, requests):
        pass

    def respond(self, requests):
        _note("loads.log", os.environ.get("CUDA_VISIBLE_DEVICES", ""))
        for index, request in reversed([*enumerate(requests)]):
            text = request.prompt if isinstance(request, Generate) else request.context
            fault, _, place = os.environ.get("FAULT", "").partition(":")
            if fault and place in text.rpartition("\n\n")[2]:
                yield index, self._fail(fault)
                continue
            time.sleep(float(os.environ.get("PAUSE", "0")))
            _note("asked.log", repr(request))
            yield index, self._answer(request)

    def close(self):
        pass

    def _answer(self, request):
        weights = self._arguments.get("weights")
        if not isinstance(request, Generate):
            return Likelihood(-zlib.crc32(f"{weights}{request}".encode()) / 2**32, greedy=False)
        if "reply" in self._arguments:
            return Reply(**self._arguments["reply"])
        luck = zlib.crc32(f"{weights}{request.prompt}{request.seed}".encode())
        left, right = request.prompt.rpartition("Q: ")[2].split()[0].split("+")
        return Reply(str(int(left) + int(right) if luck % 3 == 0 and not request.seed else luck))

    def _fail(self, fault):
        problem = f"refused with {json.dumps(self._arguments)}"
        if fault == "interrupt":
            signal.raise_signal(signal.SIGINT)
        if fault == "die":
            os._exit(1)
        if fault in ("crash", "error"):
            raise (RuntimeError if fault == "crash" else ModelError)(problem)
        return Likelihood(float("nan"), greedy=False) if fault == "nan" else Failure(problem)


def _note(name, line):
    with Path(name).open("a", encoding="utf-8") as file:
        file.write(line + "\n")


def harness_backends():
    return {"scripted": Scripted}
