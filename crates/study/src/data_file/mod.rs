//! Reading and writing data sets as CSV and Parquet.
