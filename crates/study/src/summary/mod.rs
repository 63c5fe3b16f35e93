//! Performance measures and their Monte Carlo errors.
