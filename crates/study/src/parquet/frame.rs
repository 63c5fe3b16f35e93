//! Reading and writing a whole [`Frame`] as Parquet.

use std::{ops::Range, path::Path};

use polars_arrow::datatypes::ArrowDataType;
use polars_error::PolarsResult;
use survmc_core::{Column, ColumnKind, Frame};

use super::{
    ValueLabels,
    decode::{ParquetFile, refusal},
    encode::Schema,
    levels,
};
use crate::{Error, Result, support::catch_panic};

/// The most cells that are read at once, since a small Parquet file can expand without limit.
const MOST_CELLS: usize = 1 << 30;

/// Writes `frame` to `path`, which changes only once the whole file is there. NaN becomes null.
pub fn write_frame(path: &Path, frame: &Frame) -> Result<()> {
    Schema::of_frame(frame).write(path, frame.columns.clone())
}

/// Reads a Parquet file.
///
/// Booleans become 0 and 1, and whole numbers too large for an `f64` become text. Columns of other
/// types, such as dates and lists, are left out.
pub fn read_frame(path: &Path) -> Result<Frame> {
    read_rows(path, None, None)
}

/// Reads those of the named columns that [`read_frame`] would, each with its value labels.
/// Booleans stay [logical](ColumnKind::logical).
pub fn read_columns(path: &Path, names: &[&str]) -> Result<Vec<(Column, ValueLabels)>> {
    with_file(path, |file| {
        let annotate = |mut column: Column| {
            let field = file.schema.get(&column.name);
            if field.is_some_and(|field| *field.dtype() == ArrowDataType::Boolean) {
                column.kind = ColumnKind::logical();
            }
            (column, field.and_then(ValueLabels::of).unwrap_or_default())
        };
        let columns = readable_columns(file, None, Some(names))?;
        Ok(columns.into_iter().map(annotate).collect())
    })
}

/// The names of a Parquet file's columns, whatever their types.
pub fn column_names(path: &Path) -> Result<Vec<String>> {
    with_file(path, |file| {
        Ok(file.schema.iter_names().map(ToString::to_string).collect())
    })
}

/// Reads some rows of some columns; `None` means all.
pub(crate) fn read_rows(
    path: &Path,
    rows: Option<Range<usize>>,
    names: Option<&[&str]>,
) -> Result<Frame> {
    with_file(path, |file| readable_columns(file, rows, names)).map(Frame::from)
}

fn readable_columns(
    file: &ParquetFile,
    rows: Option<Range<usize>>,
    names: Option<&[&str]>,
) -> PolarsResult<Vec<Column>> {
    let count = file.metadata.num_rows;
    let rows = rows.map_or(0..count, |rows| rows.start..rows.end.min(count));
    let fields: Vec<_> = (file.schema.iter_values())
        .filter(|field| names.is_none_or(|names| names.contains(&field.name.as_str())))
        .filter(|field| match field.dtype() {
            ArrowDataType::Extension(stored) => {
                ValueLabels::of(field).is_some() && is_readable(&stored.inner)
            }
            dtype => is_readable(dtype),
        })
        .collect();
    if rows.len().saturating_mul(fields.len()) > MOST_CELLS {
        return Err(refusal(format!("it has more than {MOST_CELLS} cells")));
    }
    let categoricals = levels::pandas_categoricals(&file.metadata);
    let columns = fields.into_iter().map(|field| {
        let mut column = file.column(&field.name, &rows)?;
        if levels::is_dictionary(field) || categoricals.contains(&column.name) {
            levels::restore(&mut column, field, file)?;
        }
        Ok(column)
    });
    columns.collect()
}

fn with_file<T>(path: &Path, read: impl FnOnce(&ParquetFile) -> PolarsResult<T>) -> Result<T> {
    let read = || read(&ParquetFile::open(path)?);
    // Polars panics on some damaged files.
    let outcome = catch_panic(|| read().map_err(|cause| cause.to_string()));
    outcome.flatten().map_err(|cause| {
        Error::input(format!(
            "cannot read {} as Parquet: {cause}",
            path.display()
        ))
    })
}

fn is_readable(dtype: &ArrowDataType) -> bool {
    use ArrowDataType::*;
    match dtype {
        Dictionary(_, values, _) => is_readable(values),
        Null | Boolean | Utf8 | LargeUtf8 | Utf8View | Float32 | Float64 => true,
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::{super::TableFile, *};

    #[test]
    fn a_frame_comes_back_bit_for_bit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data.parquet");
        let frame = Frame::from(vec![
            Column::numbers("time", [0.1 + 0.2, -0.0, f64::NAN, f64::INFINITY]),
            Column {
                kind: ColumnKind::Integer,
                ..Column::numbers("stratum", [2.0, f64::NAN, -1.0, 2.0])
            },
            Column::texts("arm", [Some("é"), None, Some(""), Some("é")]),
            Column::texts("unknown", [None; 4]),
            Column {
                kind: ColumnKind::Factor(["2", "unused", "NA", "1"].map(String::from).into()),
                ..Column::numbers("stage", [3.0, f64::NAN, 0.0, 2.0])
            },
        ]);
        write_frame(&path, &frame).unwrap();
        assert_eq!(
            format!("{:?}", read_frame(&path).unwrap()),
            format!("{frame:?}")
        );
    }

    #[test]
    fn any_run_of_rows_is_read_across_row_groups() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data.parquet");
        let rows = |rows: Range<usize>| {
            let numbers = rows.clone().map(|row| row as f64);
            let texts = rows.map(|row| [Some("a"), None, Some("b")][row % 3]);
            Frame::from(vec![
                Column::numbers("row", numbers),
                Column::texts("text", texts),
            ])
        };
        let schema = Schema::of_frame(&rows(0..1));
        let mut file = TableFile::create(&path, &schema).unwrap();
        for group in [0..4, 4..5, 5..9] {
            file.append(&schema.encode(rows(group).columns).unwrap());
        }
        file.finish(&[]).unwrap().0.commit().unwrap();
        for start in 0..=9 {
            for end in start..=10 {
                let found = read_rows(&path, Some(start..end), None).unwrap();
                assert_eq!(
                    format!("{found:?}"),
                    format!("{:?}", rows(start..end.min(9)))
                );
            }
        }
    }

    #[test]
    fn a_file_that_is_not_parquet_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data.parquet");
        std::fs::write(&path, "time,status\n1,0\n2,1\n").unwrap();
        let error = read_frame(&path).unwrap_err().to_string();
        assert!(error.contains("as Parquet"), "{error}");
    }
}
