//! The Cox model with partly missing or misclassified strata.
