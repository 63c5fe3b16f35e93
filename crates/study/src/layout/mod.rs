//! The files of a results folder, and the columns of its tables.

mod columns;
mod files;

pub use columns::*;
pub use files::*;
