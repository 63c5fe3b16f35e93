//! Which columns of a Parquet file are factors, and the stored order of their levels.
//!
//! Parquet has no such type. Writers say so in the file's metadata, and put the levels, used or
//! not, in the dictionary page that opens each chunk of the column.

use indexmap::IndexSet;
use polars_arrow::datatypes::{ArrowDataType, Field};
use polars_error::PolarsResult;
use polars_parquet::read::FileMetadata;
use survmc_core::{Column, ColumnKind};

use super::decode::ParquetFile;

/// The names of the columns that pandas wrote from categoricals. Those of numbers, and any from
/// its engine fastparquet, are known only by this note.
pub(super) fn pandas_categoricals(metadata: &FileMetadata) -> Vec<String> {
    let mut notes = metadata.key_value_metadata.iter().flatten();
    let note = notes.find_map(|note| note.value.as_ref().filter(|_| note.key == "pandas"));
    let note: serde_json::Value =
        (note.and_then(|text| serde_json::from_str(text).ok())).unwrap_or_default();
    let columns = note["columns"].as_array().into_iter().flatten();
    columns
        .filter(|column| column["pandas_type"] == "categorical")
        .filter_map(|column| column["field_name"].as_str().map(String::from))
        .collect()
}

pub(super) fn is_dictionary(field: &Field) -> bool {
    matches!(field.dtype(), ArrowDataType::Dictionary(..))
}

/// The texts of a dictionary page, each of which follows its length in four bytes.
fn entries(mut page: &[u8]) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let (length, rest) = page.split_first_chunk()?;
        let text;
        (text, page) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(String::from_utf8_lossy(text).into())
    })
}

fn stored_order(file: &ParquetFile, name: &str) -> PolarsResult<IndexSet<String>> {
    let mut levels = IndexSet::new();
    for (_, chunk) in file.chunks(name) {
        if let Some(page) = file.pages(chunk)?.read_dict_page()? {
            levels.extend(entries(&page.buffer));
        }
    }
    Ok(levels)
}

/// Makes `column` a factor. Numbers, whose order no writer keeps, are sorted.
pub(super) fn restore(column: &mut Column, field: &Field, file: &ParquetFile) -> PolarsResult<()> {
    let ColumnKind::Text(texts) = &column.kind else {
        let mut numbers = column.values.clone();
        numbers.retain(|number| !number.is_nan());
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        let levels = numbers.iter().map(|&number| column.label(number)).collect();
        for value in column.values.iter_mut().filter(|value| !value.is_nan()) {
            *value = numbers.partition_point(|number| number < value) as f64;
        }
        column.kind = ColumnKind::Factor(levels);
        return Ok(());
    };
    let mut levels = stored_order(file, &field.name)?;
    levels.extend(texts.iter().cloned());
    if field.is_categorical() {
        // Polars' Categorical, unlike its Enum, has no order of its own.
        levels.sort();
    }
    let places: Vec<_> = texts
        .iter()
        .filter_map(|text| levels.get_index_of(text))
        .collect();
    for value in column.values.iter_mut().filter(|value| !value.is_nan()) {
        *value = places[*value as usize] as f64;
    }
    column.kind = ColumnKind::Factor(levels.into_iter().collect());
    Ok(())
}
