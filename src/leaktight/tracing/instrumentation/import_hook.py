"""The import hook that loads user modules with instrumented code."""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from leaktight.tracing.instrumentation.source import is_user_file


class InstrumentingFinder:
    """Delegates to the other finders, and passes the code of each user module through `instrument_module`."""

    def __init__(self, instrument_module: Callable[[CodeType], CodeType]) -> None:
        self._instrument_module = instrument_module

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in finders)
        spec = next(filter(None, specs), None)
        if spec and type(spec.loader) is SourceFileLoader and is_user_file(spec.loader.path):
            self._patch_loader(spec.loader, name)
        return spec

    def _patch_loader(self, loader: Any, module_name: str) -> None:
        def get_code(_: str) -> CodeType:
            del loader.get_code
            return self._instrument_module(loader.get_code(module_name))

        # A file that does not compile keeps its loader, so that the traceback has no Leaktight frame.
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(Path(loader.path).read_bytes(), loader.path, "exec", dont_inherit=True)
        except SyntaxError, ValueError, OSError:
            return
        loader.get_code = get_code
