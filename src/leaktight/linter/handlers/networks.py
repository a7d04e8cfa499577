"""Neural networks that are called on a batch, and trained by the user's own loop."""

from leaktight.linter.domain.conversion import extract_frame
from leaktight.linter.domain.frame import AbstractFrame
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.state import AbstractCall, ForwardPass
from leaktight.linter.domain.values import NONE, AbstractEstimator, Value
from leaktight.linter.handlers import estimators, opaque, scoring, training


def call_network(call: AbstractCall, network: AbstractEstimator) -> Value:
    """Apply a network to a batch, or a loss to predictions and labels."""
    if not (operands := call.operands):
        return AbstractFrame()
    first_argument = call.get_argument(0)
    if isinstance(first_argument, AbstractEstimator):  # The callee is a scorer.
        return opaque.call_opaque_function(call)
    receives_predictions = isinstance(first_argument, AbstractFrame) and first_argument.lineage.scores
    if network.name.endswith("Loss") or (len(call.args) == 2 and receives_predictions):
        _restrict_forward_pass(call)
        return scoring.emit_metric(call, join_elementwise(operands).lineage)
    batch = extract_frame(first_argument) or operands[0]
    call.state.last_forward_pass = ForwardPass(network, call.with_arguments(batch), len(call.state.events))
    if network.fit and batch.has_rows:
        return estimators.handle_predict(call, network)
    return batch.with_steps({network.transform_fit}) if network.transform_fit else batch.with_unknown_selection()


def _restrict_forward_pass(loss_call: AbstractCall) -> None:
    """Limit the last forward pass to the rows of the loss. A graph network receives all rows, but trains on those."""
    if forward_pass := loss_call.state.last_forward_pass:
        batch, loss_rows = forward_pass.call.get_table(0), loss_call.get_table(0).rows
        if batch.rows.contains_all(loss_rows):
            forward_pass.call.args[0] = batch.copy_with(rows=loss_rows)


def handle_backward(call: AbstractCall) -> Value:
    """Handle PyTorch's `backward`: replace the events of the last forward pass with a fit."""
    if call.state.last_forward_pass:
        network, forward_call, event_count = call.state.last_forward_pass
        call.state.last_forward_pass = None
        del call.state.events[event_count:]
        features = forward_call.get_table(0).copy_with(loop_sequence_number=0)
        training.train_model(forward_call, network, features, network.name)
    return NONE
