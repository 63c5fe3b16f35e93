//! Designs for Monte Carlo studies: a random stream goes in, a data set and true values come out.

mod design;

pub use design::{Design, DesignSettings, Generator, SettingError};
