//! Parquet files. No other module uses polars, and this one never starts its threads.

mod decode;
mod encode;
mod frame;
mod levels;
mod value_labels;

pub(crate) use encode::{RowGroup, Schema, TableFile};
pub(crate) use frame::read_rows;
pub use frame::{column_names, read_columns, read_frame, write_frame};
pub use value_labels::ValueLabels;
