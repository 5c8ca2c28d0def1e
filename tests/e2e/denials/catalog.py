"""The cases of every module here, and the scene that they need."""

from collections.abc import Mapping
from typing import Any

from tests.e2e.denials import (
    Case,
    Scene,
    admin,
    automation,
    datasets,
    exports,
    filesystem,
    imports,
    oversight,
    queries,
    streams,
)
from tests.support import Server

MODULES = [admin, automation, datasets, exports, filesystem, imports, oversight, queries, streams]
CASES: list[Case] = [case for module in MODULES for case in module.CASES]


def set_scene(server: Server) -> Scene:
    scene = Scene(server)
    for module in MODULES:
        if hasattr(module, "prepare"):
            module.prepare(scene)
    return scene


def fill(value: Any, ids: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: fill(item, ids) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, ids) for item in value]
    return value.format_map(ids) if isinstance(value, str) else value
