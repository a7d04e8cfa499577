"""What library calls do, for both `lint` and `run`.

`calls` maps a function or method name to its `Effect`, `arguments` gives argument positions and defaults, `estimators`
classifies classes and packages, and `look_ahead` holds the messages of operations that read later rows.
"""

from leaktight.dataflow.semantics.arguments import Argument
from leaktight.dataflow.semantics.calls import CallForm, Effect, get_effect, get_names, split_names

__all__ = ["Argument", "CallForm", "Effect", "get_effect", "get_names", "split_names"]
