//! The Parquet tables of a results folder.
