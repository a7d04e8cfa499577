"""Objects that run the training loop: the trainers of Transformers and Lightning, and Keras tuners."""

from leaktight.dataflow.semantics import split_names
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import AbstractEstimator, BoundMethod, Constant, UserInstance, Value
from leaktight.linter.handlers.training import get_callbacks

_TRAINER_PACKAGES = split_names("transformers lightning pytorch_lightning keras_tuner kerastuner")
_EARLY_STOPPING: dict[str, Value] = {"early_stopping": Constant(True)}
_LIGHTNING_METHODS = {  # The equivalent estimator method, and the data module's method that supplies its input.
    "fit": ("fit", "train_dataloader"),
    "validate": ("score", "val_dataloader"),
    "test": ("score", "test_dataloader"),
    "predict": ("predict", "predict_dataloader"),
}


def is_trainer(package: str, name: str) -> bool:
    return package in _TRAINER_PACKAGES and (name.endswith("Trainer") or "tuner" in package)


def normalize_trainer_call(call: AbstractCall, trainer: AbstractEstimator) -> AbstractCall:
    """Return the equivalent of `call` as a Keras model's `fit`, `score` or `predict`."""
    if call.name == "search":
        call.name, call.keywords = "fit", call.keywords | _EARLY_STOPPING
    elif trainer.package == "transformers":
        return _normalize_transformers_call(call, trainer)
    elif "lightning" in trainer.package and call.name in _LIGHTNING_METHODS:
        return _normalize_lightning_call(call, trainer)
    return call


def _normalize_transformers_call(call: AbstractCall, trainer: AbstractEstimator) -> AbstractCall:
    train_set, validation_set = trainer.options.get("train_dataset"), trainer.options.get("eval_dataset")
    if call.name == "train" and train_set:
        flags = [member.options.get("load_best_model_at_end") for member in trainer.library_estimators]
        return _create_fit_call(call, train_set, validation_set, selects_best=Constant(True) in flags)
    if call.name == "evaluate" and (dataset := call.get_argument(0, "eval_dataset") or validation_set):
        return call.with_arguments(dataset)
    return call


def _normalize_lightning_call(call: AbstractCall, trainer: AbstractEstimator) -> AbstractCall:
    method, loader_method = _LIGHTNING_METHODS[call.name]
    dataset = call.get_argument(1, "train_dataloaders", "dataloaders", "datamodule")
    validation_set = call.get_argument(2, "val_dataloaders")
    if isinstance(dataset, UserInstance) and loader_method in dataset.user_class.scope.variables:
        if method == "fit":
            for hook in ("prepare_data", "setup"):
                call.call_function(BoundMethod(dataset, hook))
            validation_set = call.call_function(BoundMethod(dataset, "val_dataloader"))
        dataset = call.call_function(BoundMethod(dataset, loader_method))
    if dataset is None:
        return call.with_arguments()
    if method != "fit":
        return call.with_arguments(dataset, name=method)
    has_monitor = any("monitor" in callback.options for callback in get_callbacks(trainer.options))
    return _create_fit_call(call, dataset, validation_set, selects_best=has_monitor)


def _create_fit_call(
    call: AbstractCall, train_set: Value, validation_set: Value | None, *, selects_best: bool
) -> AbstractCall:
    fit_call = call.with_arguments(train_set, name="fit")
    if validation_set:
        fit_call.keywords = {"validation_data": validation_set} | (_EARLY_STOPPING if selects_best else {})
    return fit_call
