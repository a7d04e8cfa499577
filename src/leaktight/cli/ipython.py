"""`%load_ext leaktight`: trace the cells of a live notebook, and print each leak below the cell that reveals it."""

import sys
from typing import Any

from leaktight.api.run_options import resolve_run_options
from leaktight.core import Location
from leaktight.reporting import Report
from leaktight.rules import scored_on_training, tuned_on_test
from leaktight.tracing.instrumentation.hooks import clear_pending_operations
from leaktight.tracing.joblib_tracer import JoblibTracer
from leaktight.tracing.notebook_runner import ShellInstrumenter
from leaktight.tracing.report_builder import build_report, check_traced_events

_SUBJECT = "notebook"
# A later cell can resolve a finding of these rules.
_PROVISIONAL_RULES = {scored_on_training.RULE.name, tuned_on_test.RULE.name}
_PROVISIONAL_NOTICE = "A later score on held-out rows would resolve this."


class _TracingExtension:
    def __init__(self, shell: Any) -> None:
        self._shell, self._options = shell, resolve_run_options()
        self._tracer = JoblibTracer(groups=self._options.groups)
        self._instrumenter = ShellInstrumenter(shell, self._tracer, _SUBJECT)
        self._instrumenter.start_cell(shell.execution_count - 1, "")
        self._cell_number_by_id: dict[str, int] = {}
        self._printed_findings: set[tuple[str, Location | None]] = set()
        self._checked_event_count = 0

    def on_cell_start(self, info: Any) -> None:
        cell_number = self._shell.execution_count - bool(info.store_history)
        self._instrumenter.start_cell(cell_number, info.raw_cell)
        if info.cell_id:
            # A cell that runs again replaces its earlier events.
            if self._tracer.tracker and info.cell_id in self._cell_number_by_id:
                self._tracer.tracker.state.log.remove_cell(self._cell_number_by_id[info.cell_id])
            self._cell_number_by_id[info.cell_id] = cell_number

    def on_cell_end(self, result: Any) -> None:
        clear_pending_operations()
        event_count = self._tracer.tracker.state.log.counts.total() if self._tracer.tracker else 0
        if event_count == self._checked_event_count:
            return
        self._checked_event_count = event_count
        _, findings = check_traced_events(self._tracer, self._options.policy)
        new_alarms = []
        for finding in findings:
            if finding.is_alarm and (finding.rule, finding.location) not in self._printed_findings:
                self._printed_findings.add((finding.rule, finding.location))
                new_alarms.append(finding)
        if new_alarms:
            notices = (_PROVISIONAL_NOTICE,) if any(alarm.rule in _PROVISIONAL_RULES for alarm in new_alarms) else ()
            report = Report("run", "the cells so far", new_alarms, [], self._options.policy, remarks=notices)
            print(report, end="", file=sys.stderr)

    def run_magic(self, line: str) -> Report:
        """Return the report on all cells so far, with an audit of the tables of the last score."""
        return build_report(self._tracer, _SUBJECT, self._options)

    def close(self) -> None:
        self._instrumenter.close()
        self._tracer.functions.disable_instrumentation()


_extension_by_shell: dict[Any, _TracingExtension] = {}


def load_ipython_extension(shell: Any) -> None:
    """Start tracing the cells of `shell`, and register the `%leaktight` magic."""
    extension = _extension_by_shell[shell] = _TracingExtension(shell)
    shell.events.register("pre_run_cell", extension.on_cell_start)
    shell.events.register("post_run_cell", extension.on_cell_end)
    shell.register_magic_function(extension.run_magic, "line", "leaktight")


def unload_ipython_extension(shell: Any) -> None:
    """Stop tracing the cells of `shell`, and restore the original code of its functions."""
    extension = _extension_by_shell.pop(shell)
    shell.events.unregister("pre_run_cell", extension.on_cell_start)
    shell.events.unregister("post_run_cell", extension.on_cell_end)
    del shell.magics_manager.magics["line"]["leaktight"]
    extension.close()
