"""The routes of one worker, with authentication and load shedding."""

import asyncio
import hmac
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from deepcross._serve import body, json_routes, openapi, protocol
from deepcross._serve.body import BODY_TIMEOUT_SECONDS, RequestError
from deepcross._serve.live_model import EventSource, LiveModel
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.served import ServedModel
from deepcross._serve.watch import run_periodically

# Past either limit, a worker answers 503.
MAX_WAITING_REQUESTS = 256
MAX_WAITING_BYTES = 64 << 20
# A body of up to this size passes the second limit, so that stalled uploads cannot shut it out.
SMALL_BODY_BYTES = 64 << 10

Handler = Callable[[Request], Awaitable[Response]]
# Answers a request from its decompressed body. It blocks, so it runs off the event loop.
BlockingHandler = Callable[[Request, bytes, ServedModel], Response]


@dataclass(frozen=True)
class Options:
    """What a worker needs in order to start."""

    path: Path  # The ONNX file.
    name: str  # The model's name in routes.
    token: str  # Empty for no authentication.
    threads: int
    allow_schema_change: bool  # Whether to load a model that would refuse today's requests.
    shared_folder: Path  # Where every worker writes its metrics.
    events: EventSource | None = None


class Service:
    """One worker's model and routes.

    A request keeps the model that it started with, so a reload does not affect it.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._metrics = ServerMetrics(options.shared_folder)
        self.model = LiveModel(
            options.path,
            self._metrics,
            threads=options.threads,
            allow_schema_change=options.allow_schema_change,
            events=options.events,
        )
        self._pool = ThreadPoolExecutor(max_workers=1)
        self._waiting_requests = self._waiting_bytes = 0

    def app(self) -> Starlette:
        """Create the ASGI app."""
        name = self._options.name
        about = {"name": "deepcross", "version": version("deepcross")}
        describe = partial(openapi.describe, name=name, has_token=bool(self._options.token))
        routes = [
            self._post("/predict", self._predict),
            self._post("/rank", self._rank),
            self._get("/v2", lambda _: about | {"extensions": ["binary_tensor_data"]}),
            self._get("/v2/health/live", lambda _: {"live": True}, is_public=True),
            self._get("/v2/health/ready", lambda _: {"ready": True}, is_public=True),
            self._get("/openapi.json", describe),
            self._route("GET", "/metrics", self._scrape),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                self._get(model, partial(protocol.metadata, name=name)),
                self._get(
                    f"{model}/ready", lambda _: {"name": name, "ready": True}, is_public=True
                ),
                self._post(f"{model}/infer", self._infer),
            ]

        @asynccontextmanager
        async def lifespan(_: Starlette) -> AsyncIterator[None]:
            # Loading a model takes long, so the events have a thread of their own.
            with (
                run_periodically(self._housekeeping),
                run_periodically(self.model.follow_events),
                self._pool,
            ):
                yield

        return Starlette(
            routes=routes, exception_handlers={HTTPException: _no_route}, lifespan=lifespan
        )

    def _housekeeping(self) -> None:
        self._metrics.flush()
        self.model.refresh()

    def _route(self, method: str, path: str, handle: Handler, *, is_public: bool = False) -> Route:
        """Make a route that checks access, turns a `RequestError` into a reply, and is counted."""

        async def answer(request: Request) -> Response:
            start = time.perf_counter()
            try:
                self._check_access(request, is_public=is_public)
                response = await handle(request)
            except RequestError as refusal:
                response = _error(str(refusal), refusal.status)
            self._metrics.increment("requests", path, str(response.status_code))
            if method == "POST":
                self._metrics.observe("request_seconds", [time.perf_counter() - start])
            return response

        return Route(path, answer, methods=[method])

    def _check_access(self, request: Request, *, is_public: bool) -> None:
        """Refuse a wrong token, unless the route is public, and a wrong model name or version."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        token_matches = hmac.compare_digest(given.encode("latin-1"), self._options.token.encode())
        is_authorized = scheme.lower() == "bearer" and token_matches
        if self._options.token and not is_public and not is_authorized:
            raise RequestError("send the token as: Authorization: Bearer TOKEN", 401)
        for key, served in (("name", self._options.name), ("version", self.model.served.version)):
            if request.path_params.get(key, served) != served:
                raise RequestError(f'the model\'s {key} is "{served}".', 404)

    def _get(
        self, path: str, reply: Callable[[ServedModel], object], *, is_public: bool = False
    ) -> Route:
        """Make a GET route that answers with the JSON of `reply(model)`."""

        async def handle(_: Request) -> Response:
            return _json(reply(self.model.served))

        return self._route("GET", path, handle, is_public=is_public)

    def _post(self, path: str, work: BlockingHandler) -> Route:
        """Make a POST route that reads the body, and then runs `work` on the scoring thread."""

        def decompress_and_work(request: Request, data: bytes, model: ServedModel) -> Response:
            encoding = request.headers.get("content-encoding", "").lower()
            return work(request, body.decompress(data, encoding), model)

        async def handle(request: Request) -> Response:
            model = self.model.served
            async with self._queued_body(request) as data:
                run = asyncio.get_running_loop().run_in_executor
                return await run(self._pool, decompress_and_work, request, data, model)

        return self._route("POST", path, handle)

    @asynccontextmanager
    async def _queued_body(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the request's body, and count the request as waiting until the block ends.

        Refuse it if the body is too large or too slow, or if the worker is overloaded. Until its
        body is whole, a request counts only by its bytes, so a stalled one takes no other's place.
        """
        body.check_size(int(request.headers.get("content-length", 0)))
        data = bytearray()
        try:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                async for chunk in request.stream():
                    data += chunk
                    self._waiting_bytes += len(chunk)
                    body.check_size(len(data))
                    self._check_load(len(data))
            self._waiting_requests += 1
            try:
                yield bytes(data)
            finally:
                self._waiting_requests -= 1
        except (TimeoutError, ClientDisconnect):
            raise RequestError(
                f"the body did not arrive within {BODY_TIMEOUT_SECONDS} seconds.", 408
            ) from None
        finally:
            self._waiting_bytes -= len(data)

    def _check_load(self, body_size: int) -> None:
        lacks_memory = self._waiting_bytes > MAX_WAITING_BYTES and body_size > SMALL_BODY_BYTES
        if lacks_memory or self._waiting_requests >= MAX_WAITING_REQUESTS:
            raise RequestError("the server is overloaded. Try again shortly.", 503)

    def _predict(self, _: Request, data: bytes, model: ServedModel) -> Response:
        return _json(json_routes.predict(body.parse_object(data), model))

    def _rank(self, _: Request, data: bytes, model: ServedModel) -> Response:
        return _json(json_routes.rank(body.parse_object(data), model, data))

    def _infer(self, request: Request, data: bytes, model: ServedModel) -> Response:
        """Answer an inference request of the Open Inference Protocol."""
        length = request.headers.get(protocol.HEADER_LENGTH)
        header, binary = protocol.infer(data, length, model, self._options.name)
        if not binary:
            return Response(header, media_type="application/json")
        headers = {protocol.HEADER_LENGTH: str(len(header))}
        return Response(header + binary, headers=headers, media_type="application/octet-stream")

    async def _scrape(self, _: Request) -> Response:
        history = self.model.served.history
        text = self._metrics.exposition(history.status() if history else None)
        return Response(text, media_type=CONTENT_TYPE_LATEST)


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(body.to_json(content), status, headers, media_type="application/json")


def _error(message: str, status: int) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return _json({"error": message}, status, headers)


def _no_route(_: Request, error: Exception) -> Response:
    """Answer an unknown path or method in JSON, like every other error."""
    assert isinstance(error, HTTPException)
    message = f"{error.detail}. See /openapi.json and /v2."
    return _json({"error": message}, error.status_code, error.headers)
