//! Accuracy as a CI gate: bands on performance measures, and comparison with an earlier run.
