"""Start Streamlit so that it listens only on the requested address and sends no outbound request."""

from mimetypes import guess_type

import streamlit as st
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from streamlit import net_util

from ..bench.networking import get_allowed_hosts, open_listener
from ..corpora.errors import InputError
from . import figure_style, navigation, streamlit_renderer
from .downloads import generate_download
from .i18n import get_translator, select_language
from .result_cache import DataSources, get_current_cache

_STREAMLIT_DEFAULT_PORT = 8501


def serve_dashboard(sources: DataSources, host: str, port: int | None) -> None:
    """Serve until interrupted. If `port` is None, Streamlit takes the first free port from 8501."""
    # Streamlit binds the socket itself. Binding first reports an unusable `host` or `port` as an InputError.
    open_listener(host, port or 0, reported_port=port or _STREAMLIT_DEFAULT_PORT).close()
    streamlit_renderer.data_sources = sources
    # On a cross-origin connection, Streamlit would otherwise query a public service for this machine's IP address.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # pyright: ignore[reportAttributeAccessIssue]
    options = {
        "server.address": host,
        "server.allowedHosts": [name.strip("[]") for name in get_allowed_hosts(host)],
        "server.headless": True,
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": False,
        "client.toolbarMode": "minimal",
        "client.showErrorLinks": False,
        "global.developmentMode": False,
        "theme.base": "light",
        "theme.font": figure_style.FONT_FAMILY,
        "theme.primaryColor": figure_style.BLUE,
    }
    if port is not None:
        options["server.port"] = port
    routes = [
        Route(f"/{streamlit_renderer.SCRIPT_PATH}", _send_script),
        Route(f"/{streamlit_renderer.DOWNLOAD_PATH}/{{page_name}}/{{file_name}}", _send_download),
    ]
    # Streamlit checks the Host header of its WebSocket only, and a download has corpus text too.
    host_check = Middleware(TrustedHostMiddleware, allowed_hosts=get_allowed_hosts(host))
    _warm_up_cache(sources)
    st.App(streamlit_renderer.run_app, routes=routes, middleware=[host_check]).run(config=options)


def _send_script(request: Request) -> Response:
    return Response(navigation.SCRIPT, media_type="text/javascript")


def _send_download(request: Request) -> Response:
    page_name, file_name = request.path_params["page_name"], request.path_params["file_name"]
    cache = get_current_cache(streamlit_renderer.data_sources)
    try:
        content = generate_download(cache, page_name, file_name, request.query_params)
    except InputError as error:
        translate = get_translator(select_language(request.query_params.get("language")))
        return PlainTextResponse(translate(str(error)), status_code=404)
    media_type = guess_type(file_name)[0] or "application/octet-stream"
    return Response(content, media_type=media_type, headers={"Content-Disposition": "attachment"})


def _warm_up_cache(sources: DataSources) -> None:
    """Compute the default board's confidence intervals, so that the first page load does not wait for them."""
    cache = get_current_cache(sources)
    if boards := cache.get_boards():
        cache.get_board_with_intervals(next(iter(boards)))
