"""What `lint` and `run` share: the event model, its index, fix templates, and library semantics."""

from leaktight.dataflow.events import (
    Event,
    ExplorationEvent,
    FitEvent,
    LineageStep,
    LookAheadEvent,
    ModelInput,
    ResampleEvent,
    RowCollection,
    ScoreEvent,
    ScoreKind,
    SelectionEvent,
    SourceSpan,
    SplitEvent,
    TransformFitEvent,
    TransformKind,
)

__all__ = [
    "Event",
    "ExplorationEvent",
    "FitEvent",
    "LineageStep",
    "LookAheadEvent",
    "ModelInput",
    "ResampleEvent",
    "RowCollection",
    "ScoreEvent",
    "ScoreKind",
    "SelectionEvent",
    "SourceSpan",
    "SplitEvent",
    "TransformFitEvent",
    "TransformKind",
]
