//! Generating and fitting data sets on all threads.
