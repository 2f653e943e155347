"""What each route does."""

import asyncio
import contextlib
import functools
import io
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from monitor.assessment.operator_notes import ShownNote
from monitor.assessment.result import Assessment
from monitor.daemon.daemon import Daemon
from monitor.daemon.feeds import SparkJob
from monitor.daemon.http import archive
from monitor.daemon.http.bodies import Spool, chunks_of, writing_to_disk
from monitor.daemon.http.notes import MAX_NOTE_BYTES, read_draft
from monitor.daemon.http.post_batcher import PostBatcher
from monitor.errors import StoreError, UsageError
from monitor.events import Kind
from monitor.ledger.intake.intake import Receipt
from monitor.ledger.notes import Draft
from monitor.ledger.records import pick_version
from monitor.outputs import report
from monitor.outputs.prometheus.exposition import CONTENT_TYPE
from monitor.outputs.runbook import runbook_page
from monitor.sources.tables.read import read_tables
from monitor.spark.protocol import JobRequest, JobStatus

MAX_HISTORY_BYTES = 16 * 2**30
MAX_JOB_REQUEST_BYTES = 2**30

_JSON, _JSON_LINES = "application/json", ("application/x-ndjson", "application/jsonl")
_COLLECT_SECONDS = 30


def build_app(daemon: Daemon) -> Starlette:
    """Every route of the daemon, with no check of who asks."""
    routes = _Routes(daemon)
    return Starlette(
        routes=[
            Route("/", functools.partial(routes.page, report.front_page)),
            Route("/model", routes.model),
            Route("/healthz", routes.health),
            Route("/readyz", routes.ready),
            Route("/metrics", routes.metrics),
            Route("/runbook", lambda request: HTMLResponse(runbook_page())),
            Route("/v1/assessment", routes.assessment),
            Route("/v1/alerts", routes.alerts),
            Route("/v1/recalibration", routes.recalibration),
            Route("/v1/predictions", functools.partial(routes.events, "predictions"), methods=["POST"]),
            Route("/v1/outcomes", functools.partial(routes.events, "outcomes"), methods=["POST"]),
            Route("/v1/history", routes.history, methods=["POST"]),
            Route("/v1/spark", functools.partial(routes.spark, JobRequest), methods=["POST"]),
            Route("/v1/spark/heartbeat", functools.partial(routes.spark, JobStatus), methods=["POST"]),
            Route("/v1/retirement", routes.retirement, methods=["PUT", "DELETE"]),
            Route("/v1/notes", routes.note, methods=["POST"]),
            Route("/v1/backup", routes.backup, methods=["PUT"]),
        ],
        exception_handlers=dict.fromkeys((HTTPException, UsageError, StoreError, ClientDisconnect), _error),
    )


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": str(error)}, 503 if isinstance(error, StoreError) else 400)


def _media_type(request: Request, *allowed: str) -> str:
    """The request's type, if allowed. A browser sends none of these across origins without a preflight."""
    found = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if found not in allowed:
        raise HTTPException(415, f"send Content-Type: {' or '.join(allowed)}")
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "send the body without a Content-Encoding")
    return found


def _receipt_response(receipt: Receipt) -> Response:
    rejected = sum(rejection.events for rejection in receipt.rejections)
    body = {
        "accepted": receipt.accepted,
        "rejected": rejected,
        "rejections": [rejection.told() for rejection in receipt.rejections[:100]],
    }
    return JSONResponse(body, 422 if rejected and not receipt.accepted else 200)


class _Routes:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._spool = Spool(daemon.scratch)
        self._rendering = asyncio.Lock()  # so that readers of the report cannot take every thread from ingest
        self._posts = {kind: PostBatcher(daemon, kind) for kind in get_args(Kind)}

    def _snapshot(self, wait_seconds: float = 25) -> Assessment:
        if assessment := self._daemon.assessment(wait_seconds):
            return assessment
        raise HTTPException(503, "the first assessment is under way", {"Retry-After": "5"})

    async def health(self, request: Request) -> Response:
        if dead := self._daemon.dead_threads():
            return PlainTextResponse(f"the {dead[0]} thread has died\n", 503)
        return PlainTextResponse("ok\n")

    async def ready(self, request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def page(self, render: Callable[[Assessment], report.HtmlPage], request: Request) -> Response:
        async with self._rendering:
            page = await run_in_threadpool(lambda: render(self._snapshot()))
        headers = {"Content-Security-Policy": report.content_policy()}
        return HTMLResponse(page.html, 200 if page.found else 404, headers)

    async def model(self, request: Request) -> Response:
        names = request.query_params.get("model"), request.query_params.get("version")
        return await self.page(lambda assessment: report.model_page(assessment, *names), request)

    def metrics(self, request: Request) -> Response:
        return Response(
            self._daemon.runtime.exporter.render(self._snapshot(8)), headers={"Content-Type": CONTENT_TYPE}
        )

    def assessment(self, request: Request) -> Response:
        return Response(self._snapshot().model_dump_json(), media_type=_JSON)

    def alerts(self, request: Request) -> Response:
        with self._daemon.working() as (ledger, _):
            entries = ledger.reader.alert_log()
        return JSONResponse(
            [{"model": model, "version": version} | json.loads(alert) for _, model, version, alert in entries]
        )

    def recalibration(self, request: Request) -> Response:
        with self._daemon.working() as (_, assessor):
            found = assessor.recalibrate(
                request.query_params.get("model"), request.query_params.get("version")
            )
        return Response(found.model_dump_json(), media_type=_JSON)

    def retirement(self, request: Request) -> Response:
        names = request.query_params.get("model"), request.query_params.get("version")
        retired = request.method == "PUT"
        with self._daemon.working() as (ledger, _):
            version = pick_version(ledger.versions(), *names)
            ledger.retire(version, retired)
            if not retired and pick_version(ledger.versions(), version.model, version.version).retired_at:
                raise UsageError("other versions have replaced it; it is watched again as soon as it scores")
        return JSONResponse({"model": version.model, "version": version.version, "retired": retired})

    async def note(self, request: Request) -> Response:
        _media_type(request, _JSON)
        body = b"".join([chunk async for chunk in chunks_of(request, MAX_NOTE_BYTES)])
        draft = read_draft(request.query_params, body, self._daemon.settings.timezone)
        return await run_in_threadpool(self._note, draft)

    def _note(self, draft: Draft) -> Response:
        with self._daemon.working() as (ledger, _):
            note = ledger.note(draft)
        return JSONResponse({"model": note.model} | ShownNote.of(note).model_dump(mode="json"))

    async def backup(self, request: Request) -> Response:
        """Make a copy for this request alone, say where it lies, and remove it if it is not collected.

        It is not sent: it holds rows, which only the owner of the state folder may read.
        """
        with contextlib.ExitStack() as cleanup:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._daemon.scratch))
            file = Path(folder, "backup.duckdb").resolve()
            await run_in_threadpool(self._back_up, file)
            if not await request.is_disconnected():
                asyncio.get_running_loop().call_later(_COLLECT_SECONDS, cleanup.pop_all().close)
        return JSONResponse({"file": str(file)})

    def _back_up(self, file: Path) -> None:
        with self._daemon.working() as (ledger, assessor):
            assessor.save(time.time(), caches=True)
            ledger.back_up(file)

    async def events(self, kind: Kind, request: Request) -> Response:
        lines = _media_type(request, *_JSON_LINES, _JSON) != _JSON
        async with self._spool.body_of(request) as body:
            return _receipt_response(await self._posts[kind].store(body, lines))

    async def spark(self, kind: type[JobRequest | JobStatus], request: Request) -> Response:
        if not isinstance(feed := self._daemon.runtime.feed, SparkJob):
            raise HTTPException(409, "the daemon takes no events from Spark; set spark.folder for it too")
        _media_type(request, _JSON)
        body = io.BytesIO()
        async for chunk in chunks_of(request, MAX_JOB_REQUEST_BYTES):
            body.write(chunk)
        try:
            message = await run_in_threadpool(kind.model_validate_json, body.getvalue())
        except ValidationError:
            raise UsageError("the body is not from the Spark job of this release") from None
        if isinstance(message, JobStatus):
            return JSONResponse(feed.coordinator.record_heartbeat(message))
        assert isinstance(message, JobRequest)
        state = await run_in_threadpool(self._daemon.receive, feed.coordinator, message)
        return Response(state.model_dump_json(), media_type=_JSON)

    async def history(self, request: Request) -> Response:
        _media_type(request, "application/x-tar")
        with contextlib.ExitStack() as cleanup:
            with writing_to_disk():
                folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._daemon.scratch)))
                with tempfile.TemporaryFile(dir=folder) as upload:
                    async for chunk in chunks_of(request, MAX_HISTORY_BYTES):
                        upload.write(chunk)
                    history = await run_in_threadpool(archive.unpack, upload, folder)
            return _receipt_response(await run_in_threadpool(self._load, history, folder))

    def _load(self, history: archive.UploadedTables, folder: Path) -> Receipt:
        """Store the tables. Messages name them without `folder`, which means nothing to their sender."""
        settings, prefix = self._daemon.settings, f"{folder}/"
        settings = settings.model_copy(update={"input": settings.input.under(history.input_settings)})
        try:
            receipt = self._daemon.load(
                read_tables(history.predictions, history.outcomes, settings, time.time())
            )
        except UsageError as error:
            raise UsageError(str(error).replace(prefix, "")) from None
        told = [each._replace(position=each.position.removeprefix(prefix)) for each in receipt.rejections]
        return receipt._replace(rejections=told)
