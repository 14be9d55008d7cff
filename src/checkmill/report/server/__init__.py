"""`checkmill serve`: the pages, a JSON API and Prometheus metrics. It only reads the store."""

import logging
import socket

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from starlette.exceptions import HTTPException

from checkmill.errors import CheckmillError, StorageError
from checkmill.report.links import ServerLinks
from checkmill.report.pages import Pages
from checkmill.report.reader import Reader
from checkmill.report.rendering import compile_templates
from checkmill.report.server import api, monitoring, site, validation
from checkmill.report.server.guard import Guard
from checkmill.report.server.requests import Json
from checkmill.version import __version__

_log = logging.getLogger(__name__)


def build_app(reader: Reader, token: str | None, show_rows: bool) -> FastAPI:
    # FastAPI's own documentation pages would load their scripts from the internet.
    app = FastAPI(title="Checkmill", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    pages = Pages(reader.settings.date_time_options.time_zone, ServerLinks(), show_rows)
    for router in (
        validation.router(),
        api.router(reader, show_rows),
        monitoring.router(reader),
        site.router(reader, show_rows),
    ):
        app.include_router(router)

    def refuse(request: Request, error: Exception) -> Response:
        status, message, headers = 503, str(error), None
        if isinstance(error, HTTPException):
            status, message, headers = error.status_code, error.detail, error.headers
        elif isinstance(error, RequestValidationError):
            status, message = 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        else:
            _log.warning("%s", error)
        if site.is_for_people(request):
            return site.problem(request, pages, status, message, headers)
        return Json({"error": message}, status, headers)

    for kind in (HTTPException, RequestValidationError, StorageError):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(GZipMiddleware, compresslevel=2)
    app.add_middleware(Guard, token=token)
    return app


def listen(host: str, port: int) -> socket.socket:
    """Bound before the server starts, so that a failure gets a plain message and port 0 can be told."""
    try:
        address = "127.0.0.1" if host.lower() == "localhost" else host
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise CheckmillError(f"Cannot listen on {host}, port {port}: {cause}; change --host or --port") from None
    # asyncio does this only for sockets that it made. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Until a signal, which is raised again once the open requests are answered."""
    compile_templates()
    level = "info" if _log.isEnabledFor(logging.INFO) else "warning"
    config = uvicorn.Config(
        app, log_level=level, lifespan="off", ws="none", server_header=False, timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])
