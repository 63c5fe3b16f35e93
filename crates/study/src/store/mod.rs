//! The parts that a run saves as it goes.
