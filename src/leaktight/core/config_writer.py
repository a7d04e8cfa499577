"""Add answers to the settings file, preserving its comments and layout."""

from pathlib import Path
from typing import Any

import tomlkit

from leaktight.core.atomic_write import write_atomically


def append_setting(path: Path, key: str, name: str) -> None:
    """Append `name` to the list setting `key` in `path`, which is created if it does not exist."""
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.exists() else "")
    section: Any = document
    if path.name == "pyproject.toml":
        section = section["tool"]["leaktight"]
    if isinstance(section.get(key), list):
        section[key].append(name)
    else:
        section[key] = [section[key], name] if key in section else [name]
    write_atomically(path, tomlkit.dumps(document))
