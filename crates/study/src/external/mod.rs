//! Methods and designs that run in another process.
