"""Hooks each HTTP library when, and if, the code under test imports it. Every Python process under test loads this."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TRAFFIC_VARIABLE = "KAIZEN_TRAFFIC"
"""Holds `port:token:pattern`: where Kaizen listens, whose traffic this is, and which paths may be a model's."""

_HOOKS = {
    "httpx": "hook_httpx",
    "httpx2": "hook_httpx",
    "urllib3.connectionpool": "hook_urllib3",
    "http.client": "hook_http_client",
    "aiohttp.client": "hook_aiohttp",
    "websockets.client": "hook_websockets",
    "grpc._channel": "hook_grpc",
    "grpc.aio._channel": "hook_grpc",
}

address = os.environ.get(TRAFFIC_VARIABLE, "")
test = os.environ.get("KAIZEN_TEST", "")
"""The test that is running, under pytest."""


def install() -> None:
    if not address or any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder())
    for name in _HOOKS.keys() & sys.modules.keys():
        _hook(sys.modules[name])


def send_to(new_address: str) -> None:
    """Give a forked worker, and whatever it starts, an address of its own."""
    global address
    address = os.environ[TRAFFIC_VARIABLE] = new_address


def begin_test(name: str) -> None:
    global test
    test = os.environ["KAIZEN_TEST"] = name.encode("utf-8", "replace").decode().replace("\0", "")


def _hook(module: Any) -> None:
    import kaizen_http

    getattr(kaizen_http, _HOOKS[module.__name__])(module)


class _Finder:
    """Lets the usual finders locate an HTTP library, and hooks it once it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _HOOKS:
            return None
        others = (
            finder for finder in sys.meta_path if not isinstance(finder, _Finder) and hasattr(finder, "find_spec")
        )
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                load(module)
                if module.__name__ == name:  # One loader may serve many modules.
                    _hook(module)

            spec.loader.exec_module = exec_module
        return spec
