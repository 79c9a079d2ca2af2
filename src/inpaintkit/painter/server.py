"""The painter's HTTP interface. No request contains a file path, so a request can access only the session's data."""

import logging
import mimetypes
import secrets
import socket
from collections.abc import Callable
from numbers import Real
from typing import Any

from flask import Blueprint, Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, make_server

from inpaintkit import detect, solvers
from inpaintkit.errors import InpaintError, InputError, format_error
from inpaintkit.painter.edited_image import EditedImage, encode_mask_png
from inpaintkit.painter.session import Session

LOOPBACK_ADDRESS = "127.0.0.1"
MAX_REQUEST_BYTES = 64 << 20
TOKEN_BYTE_COUNT = 24
# On Windows `mimetypes` reads the registry, which often maps .js to text/plain. Browsers then refuse to run scripts.
MIME_TYPES_BY_SUFFIX = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # The URL contains the token.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_server(session: Session, port: int) -> tuple[BaseWSGIServer, str]:
    """Return a server that is ready for `serve_forever`, and the page's URL. A `port` of 0 selects a free port."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # It would log every request, including the token.
    token = secrets.token_urlsafe(TOKEN_BYTE_COUNT)
    try:
        # Werkzeug would print a message and exit if it failed to bind the socket itself.
        server_socket = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used ({format_error(error)}); give another --port, or none") from error
    with server_socket:
        bound_port = server_socket.getsockname()[1]
        app = create_app(session, token, bound_port)
        server = make_server(LOOPBACK_ADDRESS, bound_port, app, threaded=True, fd=server_socket.fileno())
    return server, f"http://{LOOPBACK_ADDRESS}:{bound_port}/{token}/"


def create_app(session: Session, token: str, port: int) -> Flask:
    """Return the application that serves `session` under the path /`token`/ to requests for the local `port`."""
    url_prefix = f"/{token}"
    for suffix, mime_type in MIME_TYPES_BY_SUFFIX.items():
        mimetypes.add_type(mime_type, suffix)
    app = Flask(__name__, static_url_path=f"{url_prefix}/static")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.before_request(lambda: _check_request_authorized(url_prefix, port))
    app.after_request(_add_security_headers)
    for error_type in (InpaintError, MemoryError):
        app.register_error_handler(error_type, lambda error: ({"error": format_error(error)}, 400))
    app.add_url_rule(f"{url_prefix}/", "page", lambda: app.send_static_file("index.html"))
    app.register_blueprint(_create_query_routes(session), url_prefix=url_prefix)
    app.register_blueprint(_create_action_routes(session), url_prefix=url_prefix)
    return app


def _create_query_routes(session: Session) -> Blueprint:
    """Return the routes that do not modify `session`."""
    routes = Blueprint("queries", __name__)
    image = session.image

    @routes.get("/config")
    def get_config() -> dict[str, Any]:
        return _serialize_config(image)

    @routes.get("/state")
    def get_state() -> dict[str, Any]:
        return session.to_json()

    @routes.post("/strokes")
    def get_strokes() -> list[dict[str, Any]]:
        return [session.get_stroke(str(stroke_id)).to_json() for stroke_id in _get_field("strokeIds", list)]

    @routes.post("/color")
    def sample_color() -> dict[str, Any]:
        sample = image.sample_color(
            session.history.state.selected_attempts, _get_field("x", Real), _get_field("y", Real)
        )
        return {"channelValues": sample.channel_values, "displayColor": sample.display_color}

    @routes.get("/original.png")
    def get_original_image() -> Response:
        return _create_png_response(image.original_png)

    @routes.get("/filled-mask.png")
    def get_filled_mask() -> Response:
        mask = image.merge_hole_masks(session.history.state.selected_attempts)
        return _create_png_response(encode_mask_png(mask))

    @routes.get("/attempts/<attempt_id>.png")
    def get_attempt_preview(attempt_id: str) -> Response:
        return _create_png_response(session.get_attempt(attempt_id).preview_png)

    @routes.get("/strokes/<stroke_id>.png")
    def get_stroke_mask(stroke_id: str) -> Response:
        mask = image.create_stroke_masks([session.get_stroke(stroke_id)]).hole_mask
        return _create_png_response(encode_mask_png(mask))

    return routes


def _create_action_routes(session: Session) -> Blueprint:
    """Return the routes that modify `session`. Each responds with the new state."""
    routes = Blueprint("actions", __name__)
    handlers: dict[str, Callable[[], None]] = {
        "add-stroke": lambda: session.add_stroke(_get_field("stroke", dict)),
        "clear-strokes": session.clear_strokes,
        "undo": session.undo_edit,
        "redo": session.redo_edit,
        "select-attempt": lambda: session.select_attempt(_get_field("attemptId", str)),
        "fill": lambda: session.start_fill(_get_field("method", str)),
        "retry": lambda: session.start_retry(_get_field("method", str)),
        "detect-damage": lambda: session.start_detection(_get_field("kind", str), _get_field("sensitivity", Real)),
        "cancel-task": session.cancel_task,
        "save-mask": session.start_mask_save,
        "save-result": lambda: session.start_result_save(_get_field("displayedAttemptId", str)),
    }

    @routes.post("/actions/<action_name>")
    def run_action(action_name: str) -> dict[str, Any]:
        if action_name not in handlers:
            abort(404)
        handlers[action_name]()
        return session.to_json()

    return routes


def _serialize_config(image: EditedImage) -> dict[str, Any]:
    """Return the JSON fields that are constant during a session: the file's properties and the controls' choices."""
    page = image.displayed_page
    height, width = page.shape
    spec = image.config.mask
    damage_kinds = list(detect.KIND.choices)
    if spec.detect:  # The kinds of the command line, together, are the first choice.
        damage_kinds.insert(0, ", ".join(spec.detect))
    return {
        "fileName": image.path.name,
        "imageDescription": f"{width} × {height}, {page.pixels.dtype.name} {page.info.channel_layout}",
        "pageCount": len(image.page_indices),
        "initialMethod": image.config.options.method,
        "methods": [{"name": name, "summary": method.summary} for name, method in solvers.METHODS.items()],
        "damageKinds": list(dict.fromkeys(damage_kinds)),
        "initialSensitivity": spec.sensitivity,
    }


def _check_request_authorized(url_prefix: str, port: int) -> None:
    """Abort with status 403 unless the current request comes from the painter's page.

    The token in `url_prefix` excludes other users. Host and Origin exclude other web sites, even by DNS rebinding.
    """
    host = request.headers.get("Host")
    is_local_host = host in (f"{LOOPBACK_ADDRESS}:{port}", f"localhost:{port}")
    is_same_origin = request.origin == f"http://{host}" or (request.origin is None and request.method == "GET")
    has_token = secrets.compare_digest(request.path.encode()[: len(url_prefix)], url_prefix.encode())
    if not (is_local_host and is_same_origin and has_token):
        abort(403, "Open the whole address that inpaint paint printed.")


def _add_security_headers(response: Response) -> Response:
    response.headers.update(SECURITY_HEADERS)
    return response


def _create_png_response(content: bytes) -> Response:
    return Response(content, mimetype="image/png")


def _get_field(name: str, expected_type: type) -> Any:
    """Return the field `name` of the current request's JSON body, which must be of `expected_type`."""
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), expected_type):
        raise InputError(f"the request has no {name} of type {expected_type.__name__}; reload the page")
    return body[name]
