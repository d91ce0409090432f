"""scikit-learn's regressors: those we know by name, and how each goes into a model file without pickle."""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from valuefit.approximators.regression.forest import Forest
from valuefit.core.archive import Saved
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError, unknown

NAMES = ("tree", "extra-trees", "boosting", "neighbors")

_TREES = {
    "DecisionTreeRegressor": "tree",
    "ExtraTreeRegressor": "tree",
    "ExtraTreesRegressor": "ensemble",
    "RandomForestRegressor": "ensemble",
    "GradientBoostingRegressor": "ensemble",
    "HistGradientBoostingRegressor": "ensemble",
}
_SCALERS = dict.fromkeys(("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"), "preprocessing")
_MODULES = _TREES | _SCALERS | {"KNeighborsRegressor": "neighbors"}
POWERS = {"minkowski": None, "euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
"""The metrics that `Neighbors` can stand for."""


def spelt(name: str) -> str:
    """An approximator's name as `NAMES` would have it."""
    return name.lower().replace("_", "-").replace("neighbours", "neighbors")


def regressor_named(name: str) -> Any:
    """A scikit-learn regressor with settings that suit fitted iteration."""
    from sklearn import ensemble, neighbors, pipeline, preprocessing, tree

    match spelt(name):
        case "tree":
            return tree.DecisionTreeRegressor(min_samples_leaf=5)
        case "extra-trees":
            return ensemble.ExtraTreesRegressor(20, min_samples_leaf=5)
        case "boosting":
            return ensemble.HistGradientBoostingRegressor(
                learning_rate=0.3, max_iter=30, min_samples_leaf=10, early_stopping=False
            )
        case "neighbors":
            return pipeline.make_pipeline(preprocessing.StandardScaler(), neighbors.KNeighborsRegressor(10))
    raise unknown("approximator", name, NAMES)


def _is_one_of(estimator: Any, names: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.") and type(estimator).__name__ in names


def split(regressor: Any) -> tuple[Any, Any]:
    """A pipeline of a scaler and a regressor as those two, and anything else as None and itself."""
    if _is_one_of(regressor, ["Pipeline"]) and len(regressor) == 2:
        scaler = regressor[0]
        if _is_one_of(scaler, _SCALERS) and not getattr(scaler, "clip", False):
            return scaler, regressor[1]
    return None, regressor


def are_neighbors(regressor: Any) -> bool:
    """Whether `Neighbors` can stand for this regressor."""
    if not _is_one_of(regressor, ["KNeighborsRegressor"]):
        return False
    return regressor.metric in POWERS and not (callable(regressor.weights) or regressor.metric_params)


def are_trees(regressor: Any) -> bool:
    """Whether `Forest` can stand for this regressor."""
    if not _is_one_of(regressor, _TREES):
        return False
    summed = getattr(regressor, "loss", "huber") in ("squared_error", "absolute_error", "huber", "quantile")
    categories = getattr(regressor, "categorical_features", None)
    return summed and getattr(regressor, "init", None) in (None, "zero") and isinstance(categories, str | None)


@dataclass(eq=False, repr=False)
class Scaled(Saved):
    """A regression on (row − `center`) / `spread`."""

    center: Any
    spread: Any
    inner: Any

    @classmethod
    def like(cls, scaler: Any) -> "Scaled":
        """From a fitted scaler, with `inner` still to be set."""
        if hasattr(scaler, "min_"):
            return cls(-scaler.min_ / scaler.scale_, 1 / scaler.scale_, None)
        center = getattr(scaler, "center_", scaler.mean_ if getattr(scaler, "with_mean", False) else None)
        return cls(0.0 if center is None else center, 1.0 if scaler.scale_ is None else scaler.scale_, None)

    def transform(self, rows: Floats) -> Floats:
        return (rows - self.center) / self.spread

    def predict(self, rows: Floats) -> Floats:
        return self.inner.predict(self.transform(rows))


def _skops() -> Any:
    try:
        return importlib.import_module("skops.io")
    except ImportError:
        raise InputError(
            "Regressors other than trees and neighbours are saved with skops. Install valuefit[skops]."
        ) from None


class Foreign(Saved):
    """Any other regressor, in skops's format. It opens only under the release of scikit-learn that saved it."""

    def __init__(self, regressor: Any) -> None:
        import sklearn

        skops, name = _skops(), type(regressor).__name__
        try:
            packed = skops.dumps(regressor)
            untrusted = ", ".join(skops.get_untrusted_types(data=packed))
        except Exception as error:  # skops raises whatever it meets
            raise InputError(f"This {name} cannot be saved safely: {error}") from None
        if untrusted:
            raise InputError(
                f"This {name} cannot be saved safely: opening it would mean trusting {untrusted}. "
                "Use trees, forests, boosting, neighbours, or a regressor made only of types that skops trusts."
            )
        self.packed, self.release = np.frombuffer(packed, dtype=np.uint8), sklearn.__version__
        self._regressor = regressor

    def __repr__(self) -> str:
        return repr(self.regressor)

    @property
    def regressor(self) -> Any:
        if "_regressor" not in vars(self):
            self._regressor = _skops().loads(self.packed.tobytes())
        return self._regressor

    def predict(self, rows: Floats) -> Floats:
        return np.ravel(self.regressor.predict(rows))

    def _opened(self, supplied: dict[str, Any]) -> None:
        import sklearn

        if self.release.split(".")[:2] != sklearn.__version__.split(".")[:2]:
            raise InputError(
                f"its regressor was saved under scikit-learn {self.release}, and this is {sklearn.__version__}. "
                "Install that release, or fit again."
            )
        _ = self.regressor


def kept(regressor: Any) -> Any:
    """A fitted regressor in the form that a model file holds."""
    return Forest.of(regressor) if are_trees(regressor) else Foreign(regressor)


def described(regressor: Any) -> Any:
    """An unfitted regressor in the form that a model file holds: a list of classes and settings, if that will do."""
    from sklearn.base import clone

    scaler, last = split(regressor)
    if not (are_trees(last) or are_neighbors(last)):
        return Foreign(clone(regressor))
    recipe = []
    for step in [last] if scaler is None else [scaler, last]:
        settings = step.get_params(deep=False)
        if isinstance(settings.get("random_state"), np.random.RandomState):
            del settings["random_state"]
        recipe.append((type(step).__name__, settings))
    return {"steps": recipe}


def rebuilt(description: Any) -> Any:
    """The regressor that `described` was given, less any settings that scikit-learn has since dropped. Else itself."""
    if isinstance(description, Foreign):
        return description.regressor
    if not isinstance(description, dict):
        return description
    steps = []
    for name, settings in description["steps"]:
        step = getattr(importlib.import_module(f"sklearn.{_MODULES[name]}"), name)()
        steps.append(step.set_params(**{key: settings[key] for key in settings.keys() & step.get_params().keys()}))
    return steps[0] if len(steps) == 1 else importlib.import_module("sklearn.pipeline").make_pipeline(*steps)
