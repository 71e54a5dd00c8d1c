"""Concurrent calls to one server. It tells a failed request from a failed server."""

import asyncio
import json
import logging
import queue
import re
import ssl
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import httpx2
import openai
from anyio.from_thread import start_blocking_portal

from harness_config import ConfigError, ModelError
from harness_models.api.address import Address
from harness_models.api.answers import RefusedError, RequestError, excerpt, read_bill
from harness_models.api.arguments import ServerArguments
from harness_models.api.http_client import StrictHTTPClient
from harness_models.protocol.requests import Bill

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")
_FAULTS_IN_A_ROW = 8
_RATE_LIMIT_FACTOR = 6  # Times `max_retries`: about four minutes, where most quotas renew in one.


class _OwnHeadersClient(openai.AsyncOpenAI):
    """Sends nothing that the OPENAI_* variables hold: they are meant for OpenAI."""

    own_headers: Mapping[str, str] = {}

    @property
    def default_headers(self) -> dict[str, Any]:
        usual = {"Content-Type": "application/json", "User-Agent": self.user_agent}
        return {"Accept": "application/json", **usual, **self.own_headers}


class Connection:
    def __init__(self, address: Address, arguments: ServerArguments, *, hosted: bool) -> None:
        self._address, self._arguments, self._hosted = address, arguments, hosted
        self.authorization = address.headers.get("authorization")
        self.max_retries = arguments.max_retries
        self._tls = _tls_context(arguments)
        self.answers = self._faults = 0
        self._has_slowed_down = False
        logging.getLogger("httpx2").addFilter(_hide_queries)

    def map(
        self,
        work: Callable[["Client", Item], Awaitable[Result]],
        items: Sequence[Item],
        concurrency: int,
    ) -> Iterator[tuple[int, Result]]:
        """Each item's index and result as it comes. Closing it cancels the calls in flight."""
        finished: queue.SimpleQueue[tuple[int, Result] | None] = queue.SimpleQueue()
        waiting, turn = enumerate(items), asyncio.Lock()

        async def drain() -> None:
            # A client each: one shared pool costs time in the square of its connections.
            http = self._http_client()
            async with self._open_api(http) as api:
                client = Client(self, api, http, turn)
                for index, item in waiting:
                    finished.put((index, await work(client, item)))

        async def run() -> None:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(concurrency, len(items))):
                    group.create_task(drain())

        # A thread of its own keeps calls flowing while the consumer works, also in a notebook.
        with start_blocking_portal() as portal:
            running = portal.start_task_soon(run)
            running.add_done_callback(lambda _: finished.put(None))
            yield from iter(finished.get, None)
            error = running.exception()
        if error:
            raise error.exceptions[0] if isinstance(error, ExceptionGroup) else error

    def find(self, path: str) -> Any:
        """The JSON at a path that some servers lack, or None."""
        return dict(self.map(Client.find, [path], 1))[0]

    def note_answer(self) -> None:
        self.answers, self._faults = self.answers + 1, 0

    def rate_limit_retries(self, error: openai.RateLimitError) -> int:
        """How many more retries a call gets when its own were spent on a rate limit."""
        if error.code == "insufficient_quota":
            return 0
        if not self._has_slowed_down and self.max_retries:
            self._has_slowed_down = True
            logger.warning("slowing down: %s", self.describe(error))
        factor = 1 if "retry-after" in error.response.headers else _RATE_LIMIT_FACTOR
        return factor * self.max_retries

    def classify(self, error: openai.APIError) -> RequestError | ModelError:
        """What to raise once the client's retries are spent."""
        reason, status = self.describe(error), getattr(error, "status_code", 0)
        if isinstance(error, openai.BadRequestError | openai.UnprocessableEntityError):
            return RefusedError(reason, _reason_in(error.body), error.response.text)
        if status in (0, 403, 408) or status >= 500:
            self._faults += 1
        if (
            isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            or status in (401, 402, 404, 405, 407, 429)
            or 300 <= status < 400
            or (status == 403 and not self.answers)
            or self._faults >= _FAULTS_IN_A_ROW
        ):
            return ModelError(reason)
        return RequestError(reason)

    def describe(self, error: openai.APIError) -> str:
        if isinstance(error, openai.AuthenticationError):
            # The server's own words may quote part of the key.
            what = "answered 401: it wants another API key; set api_key_env or api_key"
        elif isinstance(error, openai.APIStatusError):
            what = f"answered {error.status_code}: {_reason_in(error.body) or 'no reason given'}"
        elif isinstance(error.__cause__, httpx2.ReadTimeout):
            what = f"gave no answer within the timeout of {self._arguments.timeout:g} s"
        else:
            what = f"cannot be reached: {str(error.__cause__ or '') or error}"
        return f"{self._address.root} {excerpt(self._address.scrub(what))}"

    def timeout(self, patience: float = 1) -> httpx2.Timeout:
        seconds = self._arguments.timeout
        return httpx2.Timeout(seconds, connect=min(seconds, 5), read=seconds * patience)

    def _http_client(self) -> StrictHTTPClient:
        # A redirect would carry the user's headers to another host.
        return StrictHTTPClient(
            pause_seconds=self._arguments.timeout, verify=self._tls, follow_redirects=False
        )

    def _open_api(self, http: StrictHTTPClient) -> openai.AsyncOpenAI:
        arguments, headers = self._arguments, self._address.headers
        client = (openai.AsyncOpenAI if self._hosted else _OwnHeadersClient)(
            base_url=self._address.root,
            api_key="unused",  # Without one it would read OPENAI_API_KEY.
            admin_api_key="",
            default_headers=headers,
            default_query=self._address.query,
            max_retries=arguments.max_retries,
            timeout=self.timeout(),
            http_client=http,
        )
        if isinstance(client, _OwnHeadersClient):
            client.own_headers = headers
        return client


class Client:
    """Makes one call at a time. A connection has a client for each call that may be in flight."""

    def __init__(
        self,
        connection: Connection,
        api: openai.AsyncOpenAI,
        http: StrictHTTPClient,
        turn: asyncio.Lock,
    ) -> None:
        self._connection, self._api, self._http, self._turn = connection, api, http, turn

    def take_bill(self) -> Bill:
        """Of all its calls since the last time."""
        bill, self._http.bill = self._http.bill, Bill()
        return bill

    async def find(self, path: str) -> Any:
        try:
            return await self._send("get", path, max_retries=min(self._connection.max_retries, 2))
        except ValueError:
            return None
        except openai.APIError as error:
            # A busy server must not pass for one without the path: it would be asked otherwise.
            if getattr(error, "status_code", None) not in (None, 408, 429, 502, 503, 504):
                return None
            problem = self._connection.describe(error)
        raise ModelError(problem, key="model_args.base_url")

    async def post(self, path: str, body: Mapping[str, Any], patience: float = 1) -> Any:
        """The answer may take `patience` times the timeout to begin."""
        options = {"timeout": self._connection.timeout(patience)} if patience != 1 else {}
        try:
            answer = await self._send("post", path, body, **options)
        except openai.APIError as error:
            problem = self._connection.classify(error)
        except ValueError:
            problem = RequestError("the server's answer is not JSON")
        else:
            self._connection.note_answer()
            self._http.bill = self._http.bill.plus(read_bill(answer))
            return answer
        raise problem  # Outside the handlers: the client's error holds the request's headers.

    async def _send(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        # The typed `create` methods cost more time per call, and check nothing.
        content = {} if body is None else {"content": json.dumps(body).encode()}
        options["headers"] = {"Authorization": self._connection.authorization or openai.omit}
        send = getattr(self._api, method)
        call = partial(send, path, cast_to=httpx2.Response, options=options, **content)
        try:
            response = await call()
        except openai.RateLimitError as error:
            if not (retries := self._connection.rate_limit_retries(error)):
                raise
            longer = options | {"max_retries": retries}
            response = await self._wait_out(partial(call, options=longer))
        return json.loads(response.content)

    async def _wait_out(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """Calls that met a rate limit go one at a time, for as long as the server answers any."""
        async with self._turn:
            while True:
                answers = self._connection.answers
                try:
                    return await call()
                except openai.RateLimitError:
                    if self._connection.answers == answers:
                        raise


def _reason_in(error: Any) -> str:
    """Servers nest their message in several ways, and a gateway adds its provider's."""
    if isinstance(error, list) and error:
        return _reason_in(error[0])
    if not isinstance(error, dict):
        return str(error or "")
    if not (message := error.get("message") or error.get("error")):
        return str(error)
    metadata = error.get("metadata")
    cause = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{_reason_in(message)}: {cause}" if cause else _reason_in(message)


def _tls_context(arguments: ServerArguments) -> ssl.SSLContext:
    if not arguments.ca_cert_path:
        return httpx2.create_ssl_context(verify=arguments.verify_certificate)
    try:
        return ssl.create_default_context(cafile=arguments.ca_cert_path)
    except OSError as error:
        raise ConfigError(f"cannot be read: {error}", key="model_args.ca_cert_path") from None


def _hide_queries(record: logging.LogRecord) -> bool:
    """The HTTP library logs each URL, and a query may hold a key."""
    record.msg, record.args = re.sub(r"\?\S+", "", record.getMessage()), ()
    return True
