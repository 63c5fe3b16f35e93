"""Proportional hazards with a piecewise-constant baseline, fitted as a Poisson model."""

from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]


def fit(data: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    """survmc calls this with each data set. It returns one row per parameter."""
    time, event, x = (data[name].to_numpy() for name in ("time", "status", "x"))
    cuts = np.quantile(time[event == 1], np.linspace(0, 1, settings["pieces"] + 1))
    cuts[0], cuts[-1] = 0.0, np.inf
    exposure = np.clip(time[:, None] - cuts[:-1], 0.0, np.diff(cuts))
    events = np.histogram(time[event == 1], cuts)[0]

    # Newton's method on the likelihood with each piece's rate profiled out.
    beta, status = 0.0, "not_converged"
    for _ in range(25):
        weights = exposure * np.exp(beta * x)[:, None]
        weights /= weights.sum(axis=0)
        mean = x @ weights
        information = events @ (x**2 @ weights - mean**2)
        step = (event @ x - events @ mean) / information
        beta += step
        if abs(step) < 1e-9:
            status = "converged"
            break

    se = information**-0.5
    return pd.DataFrame(
        {
            "parameter": ["beta.x", "hazard_ratio"],
            "estimate": [beta, np.exp(beta)],
            "se": [se, np.exp(beta) * se],
            "status": status,
        }
    )
