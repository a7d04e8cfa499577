"""Run the post-run audit, and estimate the costs of the code findings."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from leaktight.core import Finding
from leaktight.dataflow import Event
from leaktight.dataflow.event_index import EventIndex
from leaktight.tracing.options import RunOptions
from leaktight.tracing.postrun.audit import PostRunAudit
from leaktight.tracing.postrun.costs import estimate_code_costs
from leaktight.tracing.postrun.result import PostRunResult
from leaktight.tracing.tracer import Tracer


def run_post_run_analysis(
    tracer: Tracer, events: list[Event], code_findings: list[Finding], options: RunOptions
) -> PostRunResult:
    """Return a result with `code_findings`, followed by the findings of the audit, each with its cost."""
    assert tracer.tracker
    evaluation, entities = tracer.tracker.state.log.final_evaluation, tracer.tracker.state.entities
    audit = PostRunAudit(evaluation, EventIndex(events), entities, code_findings, options)
    with _suppress_diagnostics():
        tracer.call_safely(audit.run, None)
        if options.measures_cost:
            estimate = partial(estimate_code_costs, code_findings, evaluation, entities, options)
            code_findings, scores = tracer.call_safely(estimate, (code_findings, []))
            audit.result.scores += scores
    audit.result.findings[:0] = code_findings
    return audit.result


@contextmanager
def _suppress_diagnostics() -> Iterator[None]:
    """Suppress logging and warnings, which the program's configuration would otherwise print or raise."""
    logger = logging.getLogger("leaktight")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = was_disabled
