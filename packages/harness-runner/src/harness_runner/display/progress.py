"""One line of progress for a whole command: in place on a terminal, and now and then in a log."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import attrs
from tqdm import tqdm

from harness_config import estimate_tokens, printable
from harness_models import (
    Failure,
    Generate,
    Reply,
    Request,
    Response,
    ScoreContinuation,
    estimate_prompt_tokens,
)

SECONDS_BETWEEN_LOG_LINES = 14.0
_SECONDS_BETWEEN_DRAWS = 0.25
_NARROWEST_LINE = 50
_READ_PER_WRITTEN = 10  # About how many tokens a model reads in the time that it writes one.
_FIRST_GUESS = 128  # Tokens in a reply.


@attrs.define
class _Job:
    """Work is counted in tokens read."""

    requests: int
    reading: float
    """For each request."""
    writing: float
    """The most for each request."""
    answered: int = 0
    written: int = 0

    def work_left(self, usual_reply: float) -> float:
        writing = self.written / self.answered if self.answered else min(self.writing, usual_reply)
        return max(self.requests - self.answered, 0) * (self.reading + _READ_PER_WRITTEN * writing)

    @property
    def work_done(self) -> float:
        return self.answered * self.reading + _READ_PER_WRITTEN * self.written


class ProgressLine:
    def __init__(self, margin: Callable[[], int | None]) -> None:
        """`margin` tells how many columns of the current line are in use, or None to be silent."""
        self._margin = margin
        self._jobs: dict[str, _Job] = {}
        self._expected = self._finished = 0
        self._started = self._last_line = time.monotonic()
        self._busy_seconds, self._busy_since = 0.0, self._started
        self._is_answering = False

    def expect(self, jobs: int) -> None:
        self._expected = jobs

    def plan(self, job: str, requests: Sequence[Request]) -> None:
        if requests:
            first, some = requests[0], requests[:: len(requests) // 200 + 1]
            reading = sum(map(_tokens_read, some)) / len(some)
            writing = first.decoding.max_tokens if isinstance(first, Generate) else 0
            self._jobs[job] = _Job(len(requests), reading, writing)
        else:
            self._jobs[job] = _Job(0, 0, 0)

    def answered(self, job: str, request: Request, outcome: Response | Failure) -> None:
        one, self._is_answering = self._jobs[job], True
        one.answered += 1
        if isinstance(outcome, Reply):
            one.written += outcome.reply_tokens or estimate_tokens(outcome.text)

    def finished(self, job: str) -> None:
        self._finished += 1
        if one := self._jobs.get(job):
            one.requests = one.answered

    @contextmanager
    def working(self, activity: str, *, only_in_logs: bool = False) -> Iterator[None]:
        """The line is shown only within this, where the caller has the terminal to itself."""
        in_place = sys.stderr.isatty()
        if self._margin() is None or (in_place and only_in_logs):
            yield
            return
        self._is_answering, self._busy_since, ended = False, time.monotonic(), threading.Event()
        show = self._draw if in_place else self._log
        thread = threading.Thread(target=show, args=(activity, ended), daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            if self._is_answering:
                self._busy_seconds += time.monotonic() - self._busy_since

    def text(self, activity: str) -> str:
        jobs, now = [*self._jobs.values()], time.monotonic()
        replies = sum(job.answered for job in jobs if job.writing)
        usual = sum(job.written for job in jobs) / replies if replies else _FIRST_GUESS
        done, left = sum(job.work_done for job in jobs), sum(job.work_left(usual) for job in jobs)
        if jobs:  # A sweep's later runs will be like those so far.
            left += (done + left) / len(jobs) * max(self._expected - len(jobs), 0)
        parts = [f"{self._finished} of {max(self._expected, self._finished)} tasks done"]
        if done and left:
            seconds = (self._busy_seconds + now - self._busy_since) * left / done
            parts += [f"{done / (done + left):.0%}", f"about {tqdm.format_interval(seconds)} left"]
        elapsed = tqdm.format_interval(now - self._started)
        return f"[{elapsed}] {', '.join(parts)}: {printable(activity)}"

    def _log(self, activity: str, ended: threading.Event) -> None:
        lead = "\n" if self._margin() else ""
        while True:
            due = self._last_line + SECONDS_BETWEEN_LOG_LINES - time.monotonic()
            if due > 0 and ended.wait(due):
                return
            print(lead + self.text(activity), file=sys.stderr, flush=True)
            self._last_line, lead = time.monotonic(), ""
            if ended.wait(0.001):
                return

    def _draw(self, activity: str, ended: threading.Event) -> None:
        """To the right of what pytest has written, or below it where that leaves no room."""
        margin, columns = self._margin() or 0, shutil.get_terminal_size().columns - 1
        beside = columns - margin >= _NARROWEST_LINE or not margin
        home = f"\r\x1b[{margin}C" if margin else "\r"
        frame = home + "\x1b[K{}" if beside else "\n\x1b[K{}\x1b[A" + home
        is_drawn = False
        while not ended.wait(_SECONDS_BETWEEN_DRAWS):
            text = self.text(activity)[: columns - margin if beside else columns]
            print(frame.format(text), end="", file=sys.stderr, flush=True)
            is_drawn = True
        if is_drawn:
            print(frame.format(""), end="", file=sys.stderr, flush=True)


def _tokens_read(request: Request) -> int:
    if isinstance(request, ScoreContinuation):  # Its choices share a context.
        return estimate_tokens(request.context) // 4 + estimate_tokens(request.continuation)
    return estimate_prompt_tokens(request)
