"""Fitting one data set."""

from __future__ import annotations

import functools
import html
import json
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from . import _native
from ._errors import FitWarning
from ._settings import plain

if TYPE_CHECKING:
    import pandas as pd

    from ._native import _Frame, _Parts


@functools.cache
def frames() -> ModuleType:
    from . import _frames

    return _frames


def to_pandas(frame: _Frame, booleans: Sequence[str] = ()) -> pd.DataFrame:
    return cast("pd.DataFrame", frames().to_pandas(frame, booleans))


class Fit:
    """A fitted model. It prints as `survmc fit` does, and can be pickled."""

    def __init__(self, describe: Callable[[], _Parts]) -> None:
        self._describe = describe

    @functools.cached_property
    def _parts(self) -> _Parts:
        return self._describe()

    def __getstate__(self) -> dict[str, Any]:
        return {"_parts": self._parts}

    def to_dict(self) -> dict[str, Any]:
        """What `survmc fit --format json` prints, with its counts, tests and diagnostics."""
        return cast("dict[str, Any]", json.loads(self._parts["json"]))

    @functools.cached_property
    def _fields(self) -> dict[str, Any]:
        # Parsed once, since it holds the whole covariance matrix.
        return self.to_dict()

    @functools.cached_property
    def estimates(self) -> pd.DataFrame:
        """The columns `parameter`, `estimate`, `se`, `lower`, `upper` and `p_value`."""
        return to_pandas(self._parts["estimates"])

    @functools.cached_property
    def vcov(self) -> pd.DataFrame | None:
        """The covariance of the estimates, by parameter, if the method gives one."""
        import pandas as pd

        if (vcov := self._fields["vcov"]) is None:
            return None
        return pd.DataFrame(vcov["matrix"], vcov["names"], vcov["names"], dtype=float)

    @property
    def loglik(self) -> float | None:
        """The maximised log-likelihood, if the method has one."""
        return cast("float | None", self._fields["loglik"])

    @property
    def method(self) -> str:
        """The estimator that was named or chosen."""
        return str(self._fields["method"])

    @property
    def status(self) -> str:
        """How the fit ended. With `converged`, `boundary` or `no_se` the estimates count."""
        return str(self._fields["status"])

    @property
    def message(self) -> str:
        """Why it ended so, or a warning."""
        return str(self._fields["message"])

    @functools.cached_property
    def baseline(self) -> pd.DataFrame | None:
        """The cumulative hazard at covariates of 0, if the method gives one."""
        frame = self._parts["baseline"]
        return None if frame is None else to_pandas(frame)

    @functools.cached_property
    def cluster_effects(self) -> pd.DataFrame | None:
        """Each cluster's predicted effects on the log hazard, if the model has any."""
        frame = self._parts["cluster_effects"]
        return None if frame is None else to_pandas(frame)

    def __repr__(self) -> str:
        return self._parts["printout"].rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def fit(
    formula: str,
    data: Any,
    method: str | None = None,
    *,
    estimands: str | Sequence[str] = (),
    level: float = 0.95,
    seed: int = 1,
    **settings: Any,
) -> Fit:
    """Fit a survival model to one data set, as `survmc fit` does. Other threads run meanwhile.

    Args:
        formula: The model as R writes it, such as `"Surv(time, status) ~ x + (1 | centre)"`.
        data: A pandas or polars data frame, or a dict of columns. The first category of a
            categorical or an `Enum` is its reference. Rows with a missing cell are left out.
        method: The estimator, such as `"cox"` or `"saem"`. By default it is chosen from the
            formula and the data.
        estimands: Further parameters, such as `"rmst.arm@5"`.
        level: The confidence level of the intervals.
        seed: Starts the random stream of a stochastic method.
        **settings: The method's settings, such as `baseline="weibull"`.

    Raises:
        InputError: The formula, the data or a setting is at fault. A fit that finds no usable
            estimate gives a `FitWarning` instead.
    """
    reader = frames()
    warning, describe = _native.fit(
        formula,
        reader.as_frame(data),
        reader.column_of,
        method,
        [estimands] if isinstance(estimands, str) else estimands,
        level,
        seed,
        settings and plain(settings),
    )
    if warning is not None:
        warnings.warn(warning, FitWarning, stacklevel=2)
    return Fit(describe)
