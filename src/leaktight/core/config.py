"""Settings from `leaktight.toml`, or from `[tool.leaktight]` in `pyproject.toml`."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from leaktight.core.errors import LeaktightError, format_suggestion
from leaktight.core.names import Names, normalize_names
from leaktight.core.seeds import validate_seed

_STRING_KEYS = ("target", "split", "time", "predict-at", "task", "metric", "model", "engine", "fail-on")
_PATH_KEYS = ("baseline", "reference", "serving")
_LIST_KEYS = ("group", "key", "ignore", "available", "unavailable", "select", "skip")
# For each key, the accepted types and their description in error messages.
_SCHEMA: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(_STRING_KEYS + _PATH_KEYS, ((str,), "a string in quotes")),
    **dict.fromkeys(_LIST_KEYS, ((str, list), 'a list of names, such as ["a", "b"]')),
    "seed": ((int,), "an integer"),
    "expect": ((int, float), "a number"),
    "read": ((dict,), "a table of reading options"),
}


@dataclass(frozen=True)
class Settings:
    """The validated `values` of the settings file at `path`. Each `resolve_*` method merges in an argument."""

    values: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None

    @classmethod
    def load_nearest(cls) -> Settings:
        """Load the first settings file in the working directory or its ancestors; empty settings if none."""
        for directory in (Path.cwd(), *Path.cwd().parents):
            if (path := directory / "leaktight.toml").is_file():
                return cls(_validate_settings(_read_toml(path), path), path)
            if (path := directory / "pyproject.toml").is_file():
                section = _read_toml(path).get("tool", {}).get("leaktight")
                if section is not None:
                    return cls(_validate_settings(section, path), path)
        return cls()

    def resolve_value[T](self, key: str, argument: T | None) -> T | None:
        """Return `argument` unless it is None, or else the setting `key`."""
        return cast("T | None", self.values.get(key)) if argument is None else argument

    def resolve_names(self, key: str, argument: Names) -> tuple[str, ...]:
        """Return the names in `argument` if there are any, or else those of the setting `key`."""
        return normalize_names(argument) or normalize_names(self.values.get(key))

    def resolve_columns(self, key: str, argument: Names, resolve_column: Callable[[str, str], str]) -> tuple[str, ...]:
        """Return the columns of both `argument` and the setting `key`, as `resolve_column(key, name)` spells them.

        An unknown column is an error in `argument` only, since a repaired table lacks columns that a setting names.
        """
        columns = [resolve_column(key, name) for name in normalize_names(argument)]
        for name in normalize_names(self.values.get(key)):
            with suppress(LeaktightError):
                columns.append(resolve_column(key, name))
        return tuple(dict.fromkeys(columns))

    def resolve_read(self, read: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return the `read` table of the settings, updated with the argument `read`."""
        if not isinstance(read, Mapping | None):
            raise LeaktightError(f'read={read!r} must be a dict, such as {{"dates": "dmy"}}.')
        return {**self.values.get("read", {}), **(read or {})}

    def resolve_seed(self, argument: int | None) -> int:
        """Return `argument`, or else the setting `seed`, or else 0."""
        return validate_seed(self.resolve_value("seed", argument))

    def resolve_target(self, argument: Any) -> Any:
        """Return `argument`, or else the setting `target`. Raise `LeaktightError` if both are missing."""
        if (target := self.resolve_value("target", argument)) is None:
            raise LeaktightError("Name the column to predict with --target.")
        return target


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LeaktightError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _validate_settings(section: object, path: Path) -> dict[str, Any]:
    """Return `section` with hyphenated keys, and with paths resolved against the directory of `path`."""
    if not isinstance(section, dict):
        raise LeaktightError(f"{path}: tool.leaktight must be a table. Put the settings under [tool.leaktight].")
    values = {key.replace("_", "-"): value for key, value in section.items()}
    for key, value in values.items():
        if key not in _SCHEMA:
            raise LeaktightError(f'{path}: "{key}" is not a setting.\n{format_suggestion(key, _SCHEMA, "Settings")}')
        accepted_types, description = _SCHEMA[key]
        if type(value) not in accepted_types:
            raise LeaktightError(f"{path}: {key} = {value!r} must be {description}.")
    return values | {key: path.parent / values[key] for key in _PATH_KEYS if key in values}
