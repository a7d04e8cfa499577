"""The implementation of `lookahead`: perturb the future of a feature function's input, and compare its output."""

from leaktight.perturbation.options import Delay, LookaheadOptions, parse_delays
from leaktight.perturbation.runner import run_lookahead

__all__ = ["Delay", "LookaheadOptions", "parse_delays", "run_lookahead"]
