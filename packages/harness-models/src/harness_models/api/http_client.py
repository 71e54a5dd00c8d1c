"""An HTTP client that reports a stalled or failed call as one, so that `openai` retries it."""

import json
from typing import Any

import anyio
import httpx2

from harness_config import estimate_tokens
from harness_models.api.streams import StreamedAnswer
from harness_models.protocol.requests import Bill

_MOST_EVENTS = 2**21  # No model writes as many tokens, so such a stream would never end.


class StrictHTTPClient(httpx2.AsyncClient):
    """The library's timeout is for each read, so a trickle of keep-alives would never meet it."""

    def __init__(self, *, pause_seconds: float, **options: Any) -> None:
        """`pause_seconds` is how long a reply that has begun may go without growing."""
        super().__init__(**options)
        self._pause_seconds = pause_seconds
        self.bill = Bill()
        """Of the calls so far, also those that broke off."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        options["stream"] = True
        try:
            with anyio.fail_after(request.extensions["timeout"]["read"]) as scope:
                response = await super().send(request, **options)
                try:
                    if response.is_success and _is_stream(response):
                        answer = await self._read_stream(response, scope)
                        return _checked(httpx2.Response(200, content=answer, request=request))
                    await response.aread()
                finally:
                    await response.aclose()
        except TimeoutError:
            raise httpx2.ReadTimeout("timed out", request=request) from None
        return _checked(response)

    async def _read_stream(self, response: httpx2.Response, scope: anyio.CancelScope) -> str:
        answer = StreamedAnswer()
        try:
            async for event in httpx2.EventSource(response):
                if event.data == "[DONE]":
                    answer.has_ended = True
                elif event.event == "error":
                    answer.add({"error": event.data or "no reason given"})
                elif event.data and answer.add(json.loads(event.data)):
                    scope.deadline = anyio.current_time() + self._pause_seconds
                if answer.events_with_text > _MOST_EVENTS:
                    raise ValueError
        except (AttributeError, TypeError, ValueError):
            answer.has_ended = False
        finally:
            if answer.events_with_text and not answer.is_sound:
                prompt_tokens = estimate_tokens(response.request.content.decode())
                self.bill = self.bill.plus(Bill(1, prompt_tokens, answer.events_with_text))
        if not answer.has_ended:
            raise httpx2.RemoteProtocolError("its stream broke off", request=response.request)
        return json.dumps(answer.whole())


def _is_stream(response: httpx2.Response) -> bool:
    return bool(response.headers.get("content-type", "").startswith("text/event-stream"))


def _checked(response: httpx2.Response) -> httpx2.Response:
    request = response.request
    if request.method == "POST" and response.is_success and (error := _error_in(response)):
        return httpx2.Response(_status_of(error), json={"error": error}, request=request)
    return response


def _error_in(response: httpx2.Response) -> Any:
    """A gateway that has already sent its 200 can only put an error in the body."""
    if b'"error"' not in response.content:
        return None
    try:
        answer = json.loads(response.content)
        return answer.get("error") or answer["choices"][0].get("error")
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _status_of(error: Any) -> int:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if code.isdecimal() and 400 <= int(code) < 600 else 502
