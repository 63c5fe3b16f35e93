//! The scenarios and methods that a study file expands to.
