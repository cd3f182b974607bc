"""The grid files behind the tables and figures of the NoNPC paper and the base-bias paper."""

from pathlib import Path

_FOLDER = Path(__file__).parent

NONPC_COMPARISON = _FOLDER / "nonpc-comparison.toml"
NONPC_DECOMPOSITION = _FOLDER / "nonpc-decomposition.toml"
NONPC_LABEL_SMOOTHING = _FOLDER / "nonpc-label-smoothing.toml"
NONPC_LOGITS = _FOLDER / "nonpc-logits.toml"
NONPC_NORMALIZATION = _FOLDER / "nonpc-normalization.toml"

BASE_BIAS_COMPARISON = _FOLDER / "base-bias-comparison.toml"
BASE_BIAS_MODULES = _FOLDER / "base-bias-modules.toml"
BASE_BIAS_REPRESENTATIONS = _FOLDER / "base-bias-representations.toml"
BASE_BIAS_SESSIONS = _FOLDER / "base-bias-sessions.toml"
