"""Putting the web app together, and listening."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import gradio as gr
import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from lilith.core.errors import UsageError
from lilith.servers.web.files import ROUTES
from lilith.servers.web.gate import MAX_UPLOAD_BYTES, Gate, is_loopback
from lilith.servers.web.page import make_page
from lilith.servers.web.views import FOLDER
from lilith.servers.web.visitors import Visitors
from lilith.settings import Settings


def make_app(settings: Settings) -> ASGIApp:
    visitors = Visitors(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await visitors.close()

    app = FastAPI(routes=list(ROUTES), lifespan=lifespan, openapi_url=None)
    gr.mount_gradio_app(
        app,
        make_page(settings.options.review_plan),
        "/",
        theme=_theme(),
        css_paths=FOLDER / "app.css",
        max_file_size=MAX_UPLOAD_BYTES,
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
        pwa=False,
    )
    return Gate(app, visitors, settings.web_password)


def _theme() -> gr.themes.Base:
    return gr.themes.Base(
        primary_hue="violet",
        neutral_hue="zinc",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(
        button_primary_background_fill="*primary_600",
        input_placeholder_color="*neutral_500",
        input_placeholder_color_dark="*neutral_400",
        button_medium_text_weight="500",
    )


def listen(settings: Settings, host: str, port: int) -> socket.socket:
    if not is_loopback(host):
        if not settings.web_password:
            raise UsageError(
                f"On {host}, others could spend your keys. Set LILITH_WEB_PASSWORD, or leave "
                "out --host to listen on this computer alone."
            )
        if settings.sandbox == "process":
            raise UsageError(
                "With LILITH_SANDBOX=process, a visitor's code could read your keys and other "
                "visitors' files. Set it to native or docker."
            )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(
            f"Cannot listen: {error.strerror}. Choose another --port or --host."
        ) from error


def serve(app: ASGIApp, listener: socket.socket) -> None:
    # Open pages never hang up, so shutting down cannot wait for them.
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, ws="none")
    uvicorn.Server(config).run([listener])
