"""The routes of one worker, and the guards in front of them."""

import asyncio
import hmac
import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from deepcross._errors import DeepcrossError
from deepcross._runtime import Scorer
from deepcross._serve import body, json_routes, memory, protocol
from deepcross._serve.body import RequestError
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.watch import Watched, repeating

MAX_WAITING_REQUESTS, MAX_WAITING_BYTES = 256, 64 << 20
BODY_SECONDS = 30
RETIRING_SECONDS = 2 * BODY_SECONDS  # By then, no request holds the model before a swap.

Handler = Callable[[Request], Awaitable[Response]]
Work = Callable[[Request, bytes, Scorer], Response]

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class Options:
    path: Path
    name: str
    token: str
    threads: int
    shared_folder: Path


class Service:
    """A request keeps the scorer that it started with, so a new model disturbs none."""

    def __init__(self, options: Options) -> None:
        self._options, self._watched = options, Watched(options.path)
        memory.keep_large_blocks_apart()
        self._scorer, self._loaded_at = Scorer(options.path, options.threads), time.monotonic()
        self._metrics = ServerMetrics(options.shared_folder)
        self._pool = ThreadPoolExecutor(1)
        self._waiting_requests = self._waiting_bytes = 0

    def app(self) -> Starlette:
        name, has_token = self._options.name, bool(self._options.token)
        about = {"name": "deepcross", "version": version("deepcross")}
        describe = partial(json_routes.openapi, name=name, has_token=has_token)
        routes = [
            self._post("/predict", partial(self._plain, json_routes.predict)),
            self._post("/rank", partial(self._plain, json_routes.rank)),
            self._get("/v2", lambda _: about | {"extensions": ["binary_tensor_data"]}),
            self._get("/v2/health/live", lambda _: {"live": True}, is_open=True),
            self._get("/v2/health/ready", lambda _: {"ready": True}, is_open=True),
            self._get("/openapi.json", describe),
            self._route("GET", "/metrics", self._scrape),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                self._get(model, partial(protocol.metadata, name=name)),
                self._get(f"{model}/ready", lambda _: {"name": name, "ready": True}, is_open=True),
                self._post(f"{model}/infer", self._infer),
            ]

        @asynccontextmanager
        async def lifespan(_: Starlette) -> AsyncIterator[None]:
            with repeating(self._tend), self._pool:
                yield

        return Starlette(
            routes=routes, exception_handlers={HTTPException: _no_route}, lifespan=lifespan
        )

    def _tend(self) -> None:
        with suppress(OSError):  # A full disk must not stop models from being picked up.
            self._metrics.share()
        if self._watched.has_changed():
            try:
                self._scorer = Scorer(self._options.path, self._options.threads)
            except DeepcrossError as error:
                self._metrics.count("model_loads", "refused")
                logger.warning(f"still serving version {self._scorer.version}: {error}")
            else:
                self._metrics.count("model_loads", "loaded")
                logger.info(f"now serving version {self._scorer.version}")
            self._loaded_at = time.monotonic()
        if time.monotonic() < self._loaded_at + RETIRING_SECONDS:
            memory.give_back()

    def _route(self, method: str, path: str, handle: Handler, *, is_open: bool = False) -> Route:
        async def answer(request: Request) -> Response:
            start = time.perf_counter()
            try:
                self._admit(request, is_open)
                response = await handle(request)
            except RequestError as refusal:
                response = _error(str(refusal), refusal.status)
            self._metrics.count("requests", path, str(response.status_code))
            if method == "POST":
                self._metrics.observe("request_seconds", [time.perf_counter() - start])
            return response

        return Route(path, answer, methods=[method])

    def _admit(self, request: Request, is_open: bool) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.encode("latin-1"), self._options.token.encode())
        if self._options.token and not is_open and not (scheme.lower() == "bearer" and is_right):
            raise RequestError("send the token as: Authorization: Bearer TOKEN", 401)
        for key, served in (("name", self._options.name), ("version", self._scorer.version)):
            if request.path_params.get(key, served) != served:
                raise RequestError(f'the model\'s {key} is "{served}".', 404)

    def _get(self, path: str, reply: Callable[[Scorer], object], *, is_open: bool = False) -> Route:
        async def handle(_: Request) -> Response:
            return _json(reply(self._scorer))

        return self._route("GET", path, handle, is_open=is_open)

    def _post(self, path: str, work: Work) -> Route:
        def inflate_and_work(request: Request, data: bytes, scorer: Scorer) -> Response:
            encoding = request.headers.get("content-encoding", "").lower()
            return work(request, body.inflate(data, encoding), scorer)

        async def handle(request: Request) -> Response:
            scorer = self._scorer
            async with self._place_in_queue(request) as data:
                run = asyncio.get_running_loop().run_in_executor
                return await run(self._pool, inflate_and_work, request, data, scorer)

        return self._route("POST", path, handle)

    @asynccontextmanager
    async def _place_in_queue(self, request: Request) -> AsyncIterator[bytes]:
        """Read the body, unless it is too large or too much is waiting already."""
        body.check_size(int(request.headers.get("content-length", 0)))
        data = bytearray()
        self._waiting_requests += 1
        try:
            self._check_load()
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    data += chunk
                    self._waiting_bytes += len(chunk)
                    body.check_size(len(data))
                    self._check_load()
            yield bytes(data)
        except (TimeoutError, ClientDisconnect):
            raise RequestError(
                f"the body did not arrive within {BODY_SECONDS} seconds.", 408
            ) from None
        finally:
            self._waiting_requests -= 1
            self._waiting_bytes -= len(data)

    def _check_load(self) -> None:
        if self._waiting_requests > MAX_WAITING_REQUESTS or self._waiting_bytes > MAX_WAITING_BYTES:
            raise RequestError("the server is overloaded. Try again shortly.", 503)

    def _score(
        self, scorer: Scorer, feed: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        results = scorer.score(feed)
        self._metrics.scored(scorer, *results)
        return results

    def _plain(
        self,
        route: Callable[[json_routes.Json, Scorer, json_routes.Score], json_routes.Json],
        _: Request,
        data: bytes,
        scorer: Scorer,
    ) -> Response:
        return _json(route(body.parse_object(data), scorer, partial(self._score, scorer)))

    def _infer(self, request: Request, data: bytes, scorer: Scorer) -> Response:
        length, score = request.headers.get(protocol.HEADER_LENGTH), partial(self._score, scorer)
        header, binary = protocol.infer(data, length, scorer, score, self._options.name)
        if not binary:
            return Response(header, media_type="application/json")
        headers = {protocol.HEADER_LENGTH: str(len(header))}
        return Response(header + binary, 200, headers, "application/octet-stream")

    async def _scrape(self, _: Request) -> Response:
        return Response(self._metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


def _error(message: str, status: int) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return _json({"error": message}, status, headers)


def _no_route(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"{error.detail}. See /openapi.json and /v2."
    return _json({"error": message}, error.status_code, error.headers)
