//! Turning the column chunks of a Parquet file into columns.
//!
//! This calls polars' codec directly. Its `ParquetReader` would link the whole data frame library,
//! which every command then pays for as it starts.

use std::{
    fs::File,
    io::{Cursor, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use polars_arrow::{
    array::{Array, BinaryViewArray, BooleanArray, PrimitiveArray, Utf8ViewArray},
    datatypes::{ArrowDataType, ArrowSchema, Field},
    types::NativeType,
};
use polars_error::{PolarsError, PolarsResult};
use polars_parquet::read::{
    BasicDecompressor, ColumnChunkMetadata, FileMetadata, Filter, PageReader,
    column_iter_to_arrays, infer_schema, read_metadata, schema::parquet_to_arrow_schema,
};
use survmc_core::{Column, ColumnKind};

use crate::support::EXACT_BELOW;

/// An open Parquet file.
pub(super) struct ParquetFile {
    file: File,
    pub metadata: FileMetadata,
    /// The columns as their writer's notes describe them.
    pub schema: ArrowSchema,
    /// The same without those notes, and so with no dictionary or extension among their types.
    stored: ArrowSchema,
}

pub(super) fn refusal(message: String) -> PolarsError {
    PolarsError::ComputeError(message.into())
}

impl ParquetFile {
    pub fn open(path: &Path) -> PolarsResult<Self> {
        let mut file = File::open(path)?;
        let metadata = read_metadata(&mut file)?;
        Ok(Self {
            schema: infer_schema(&metadata)?,
            stored: parquet_to_arrow_schema(metadata.schema().fields()),
            file,
            metadata,
        })
    }

    /// The chunk of a column in each row group, with that group's rows.
    pub fn chunks(&self, name: &str) -> impl Iterator<Item = (Range<usize>, &ColumnChunkMetadata)> {
        let mut end = 0;
        self.metadata.row_groups.iter().filter_map(move |group| {
            let start = end;
            end += group.num_rows();
            Some((start..end, group.columns_under_root_iter(name)?.next()?))
        })
    }

    pub fn pages(&self, chunk: &ColumnChunkMetadata) -> PolarsResult<BasicDecompressor> {
        let (mut file, range, mut bytes) = (&self.file, chunk.byte_range(), Vec::new());
        file.seek(SeekFrom::Start(range.start))?;
        file.take(range.end - range.start).read_to_end(&mut bytes)?;
        let pages = PageReader::new(Cursor::new(bytes.into()), chunk, Vec::new(), usize::MAX);
        Ok(BasicDecompressor::new(pages, Vec::new()))
    }

    /// Some of the file's rows of a column of numbers, Booleans or text.
    pub fn column(&self, name: &str, rows: &Range<usize>) -> PolarsResult<Column> {
        let field = self.stored.try_get(name)?;
        let mut arrays = Vec::new();
        for (own, chunk) in self.chunks(name) {
            let (start, end) = (rows.start.max(own.start), rows.end.min(own.end));
            if start < end {
                let filter = Filter::Range(start - own.start..end - own.start);
                let pages = vec![self.pages(chunk)?];
                let types = vec![&chunk.descriptor().descriptor.primitive_type];
                arrays.extend(column_iter_to_arrays(pages, types, field.clone(), Some(filter))?.0);
            }
        }
        let (found, wanted) = (arrays.iter().map(|it| it.len()).sum::<usize>(), rows.len());
        if found != wanted {
            let message = format!("column `{name}` has {found} rows in place of {wanted}");
            return Err(refusal(message));
        }
        column(field, &arrays)
    }
}

fn column(field: &Field, arrays: &[Box<dyn Array>]) -> PolarsResult<Column> {
    use ArrowDataType::*;
    let name = field.name.as_str();
    Ok(match field.dtype() {
        Null => Column::numbers(name, arrays.iter().flat_map(|it| vec![f64::NAN; it.len()])),
        Float32 => numbers::<f32>(name, arrays, f64::from),
        Float64 => numbers::<f64>(name, arrays, f64::from),
        Int8 => whole_numbers::<i8>(name, arrays, f64::from),
        Int16 => whole_numbers::<i16>(name, arrays, f64::from),
        Int32 => whole_numbers::<i32>(name, arrays, f64::from),
        Int64 => whole_numbers::<i64>(name, arrays, |number| number as f64),
        UInt8 => whole_numbers::<u8>(name, arrays, f64::from),
        UInt16 => whole_numbers::<u16>(name, arrays, f64::from),
        UInt32 => whole_numbers::<u32>(name, arrays, f64::from),
        UInt64 => whole_numbers::<u64>(name, arrays, |number| number as f64),
        Boolean => {
            let cells = typed::<BooleanArray>(arrays).flatten();
            Column {
                kind: ColumnKind::Integer,
                ..Column::numbers(name, cells.map(|cell| cell.map_or(f64::NAN, f64::from)))
            }
        }
        Utf8View => Column::texts(name, typed::<Utf8ViewArray>(arrays).flatten()),
        BinaryView => {
            let texts = typed::<BinaryViewArray>(arrays).map(BinaryViewArray::to_utf8view);
            Column::texts(
                name,
                texts.collect::<PolarsResult<Vec<_>>>()?.iter().flatten(),
            )
        }
        other => return Err(refusal(format!("column `{name}` is stored as {other:?}"))),
    })
}

fn typed<A: 'static>(arrays: &[Box<dyn Array>]) -> impl Iterator<Item = &A> {
    let typed = arrays.iter().map(|array| array.as_any().downcast_ref());
    typed.map(|array| array.expect("the codec gives the type that it is asked for"))
}

fn numbers<T: NativeType>(
    name: &str,
    arrays: &[Box<dyn Array>],
    number: impl Fn(T) -> f64,
) -> Column {
    let mut column = Column::numbers(name, []);
    (column.values).reserve_exact(arrays.iter().map(|array| array.len()).sum());
    for array in typed::<PrimitiveArray<T>>(arrays) {
        let value = |cell: Option<&T>| cell.map_or(f64::NAN, |&cell| number(cell));
        column.values.extend(array.iter().map(value));
    }
    column
}

/// Those too large to be exact, which are identifiers, become text.
fn whole_numbers<T: NativeType + ToString>(
    name: &str,
    arrays: &[Box<dyn Array>],
    number: impl Fn(T) -> f64,
) -> Column {
    let mut column = numbers(name, arrays, number);
    if !(column.values.iter()).any(|value| value.abs() >= EXACT_BELOW) {
        column.kind = ColumnKind::Integer;
        return column;
    }
    let cells = typed::<PrimitiveArray<T>>(arrays).flatten();
    let texts: Vec<_> = cells.map(|cell| cell.map(T::to_string)).collect();
    Column::texts(name, texts.iter().map(Option::as_deref))
}
