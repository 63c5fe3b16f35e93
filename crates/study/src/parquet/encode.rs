//! Turning frames into Parquet row groups, and row groups into a file.
//!
//! This calls polars' codec directly. Its `ParquetWriter` would search every column for a
//! dictionary, which costs more than a small Cox fit, and would encode on one thread.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use polars_arrow::{
    array::{Array, BooleanArray, DictionaryArray, PrimitiveArray, Utf8ViewArray},
    bitmap::Bitmap,
    datatypes::{ArrowDataType, ArrowSchema, Field, IntegerType},
};
use polars_error::{PolarsError, PolarsResult};
use polars_parquet::write::{
    CompressedPage, CompressionOptions, DynIter, DynStreamingIterator, Encoding, FileWriter,
    KeyValue, ParquetType, StatisticsOptions, Version, WriteOptions, array_to_columns, compress,
    fallible_streaming_iterator, schema_to_metadata_key, to_parquet_type,
};
use survmc_core::{Column, ColumnKind, Frame};

use crate::{
    Error, Result,
    layout::{LevelKind, Table, VariedKey},
    support::Draft,
};

fn options() -> WriteOptions {
    WriteOptions {
        statistics: StatisticsOptions::empty(),
        version: Version::V1,
        // Every reader has Snappy; the smaller builds of R's arrow lack Zstandard.
        compression: CompressionOptions::Snappy,
        data_page_size: None,
    }
}

/// The names and types of a table's columns.
pub(crate) struct Schema(Vec<(Field, LevelKind)>);

/// Rows that are encoded and compressed, ready for a [`TableFile`].
pub(crate) struct RowGroup {
    rows: usize,
    columns: Vec<Vec<CompressedPage>>,
}

impl Schema {
    /// A factor is declared as a dictionary, which R and pandas read with its levels in order.
    pub fn of_frame(frame: &Frame) -> Self {
        let mut schema = Self::new(frame.columns.iter().map(|column| {
            let kind = match &column.kind {
                ColumnKind::Number => LevelKind::Number,
                ColumnKind::Integer => LevelKind::Integer,
                kind if kind.is_logical() => LevelKind::Boolean,
                ColumnKind::Text(_) | ColumnKind::Factor(_) => LevelKind::Text,
            };
            (&*column.name, kind)
        }));
        for ((field, kind), column) in schema.0.iter_mut().zip(&frame.columns) {
            if matches!(
                (kind, &column.kind),
                (LevelKind::Text, ColumnKind::Factor(_))
            ) {
                field.dtype = ArrowDataType::Dictionary(
                    IntegerType::Int32,
                    ArrowDataType::Utf8.into(),
                    false,
                );
            }
        }
        schema
    }

    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, LevelKind)>) -> Self {
        let field = |(name, kind): (&str, LevelKind)| {
            let dtype = match kind {
                LevelKind::Integer => ArrowDataType::Int64,
                LevelKind::Number => ArrowDataType::Float64,
                LevelKind::Boolean => ArrowDataType::Boolean,
                LevelKind::Text => ArrowDataType::Utf8,
            };
            (Field::new(name.into(), dtype, true), kind)
        };
        Self(columns.into_iter().map(field).collect())
    }

    /// The schema of `table` in a study that varies these keys.
    pub fn of(table: Table, varied: &[VariedKey]) -> Self {
        let varied = varied.iter().map(|key| (&*key.column, key.kind));
        let leading = [("scenario", LevelKind::Integer)].into_iter().chain(varied);
        Self::new(leading.chain(table.columns()))
    }

    /// Writes a whole table, as one row group.
    pub fn write(&self, path: &Path, columns: Vec<Column>) -> Result<()> {
        let mut file = TableFile::create(path, self)?;
        file.append(&self.encode(columns)?);
        file.finish(&[])?.0.commit()
    }

    /// Encodes one column for each of the schema's. NaN becomes null; a Boolean is 0 or 1.
    pub fn encode(&self, columns: Vec<Column>) -> Result<RowGroup> {
        let rows = columns.first().map_or(0, |column| column.values.len());
        let pages = (self.0.iter().zip(columns).filter(|_| rows > 0))
            .map(|((field, kind), column)| pages(to_parquet_type(field)?, *kind, column))
            .collect::<PolarsResult<_>>()
            .map_err(|cause| Error::system(format!("cannot encode a table: {cause}")))?;
        Ok(RowGroup {
            rows,
            columns: pages,
        })
    }
}

fn pages(to: ParquetType, kind: LevelKind, column: Column) -> PolarsResult<Vec<CompressedPage>> {
    let values = column.values;
    let present = (values.iter().any(|value| value.is_nan()))
        .then(|| Bitmap::from_iter(values.iter().map(|value| !value.is_nan())));
    let mut encoding = Encoding::Plain;
    let array: Box<dyn Array> = match (kind, column.kind) {
        (LevelKind::Text, texts) => {
            let texts = match texts {
                ColumnKind::Text(texts) | ColumnKind::Factor(texts) if !texts.is_empty() => texts,
                _ => vec![String::new()],
            };
            let keys = PrimitiveArray::from_vec(values.iter().map(|&at| at as u32).collect());
            let texts = Utf8ViewArray::from_slice_values(texts).boxed();
            encoding = Encoding::RleDictionary;
            DictionaryArray::try_from_keys(keys.with_validity(present), texts, false)?.boxed()
        }
        (LevelKind::Integer, _) => {
            let whole = values.into_iter().map(|value| value as i64).collect();
            PrimitiveArray::from_vec(whole)
                .with_validity(present)
                .boxed()
        }
        (LevelKind::Boolean, _) => {
            let bits = values.iter().map(|&value| value == 1.0).collect();
            BooleanArray::new(ArrowDataType::Boolean, bits, present).boxed()
        }
        (LevelKind::Number, _) => PrimitiveArray::from_vec(values)
            .with_validity(present)
            .boxed(),
    };
    let leaves = array_to_columns(array, to, options(), &[encoding])?;
    (leaves.into_iter().flatten())
        .map(|page| Ok(compress(page?, Vec::new(), options().compression)?))
        .collect()
}

/// Hashes what it writes, and keeps the first error, which polars would reword.
struct Sink {
    file: BufWriter<Draft>,
    hasher: blake3::Hasher,
    failure: Option<io::Error>,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        if let Err(cause) = self.file.write_all(bytes) {
            let kind = cause.kind();
            self.failure.get_or_insert(cause);
            return Err(kind.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A Parquet file being written under a temporary name.
pub(crate) struct TableFile {
    path: PathBuf,
    writer: FileWriter<Sink>,
    failure: Option<PolarsError>,
}

impl TableFile {
    pub fn create(path: &Path, schema: &Schema) -> Result<Self> {
        let fields: ArrowSchema = schema.0.iter().map(|(field, _)| field.clone()).collect();
        let sink = Sink {
            file: BufWriter::with_capacity(1 << 16, Draft::new(path)?),
            hasher: blake3::Hasher::new(),
            failure: None,
        };
        Ok(Self {
            path: path.to_owned(),
            writer: FileWriter::try_new(sink, fields, options()).map_err(Error::system)?,
            failure: None,
        })
    }

    /// Adds rows. A failure is reported by [`finish`](Self::finish).
    pub fn append(&mut self, group: &RowGroup) {
        if group.rows == 0 || self.failure.is_some() {
            return;
        }
        let columns = DynIter::new(group.columns.iter().map(|pages| {
            let pages = fallible_streaming_iterator::convert(pages.iter().map(PolarsResult::Ok));
            Ok(DynStreamingIterator::new(pages))
        }));
        self.failure = self.writer.write(group.rows as u64, columns).err();
    }

    /// Ends the file with these notes in its metadata. Returns it, still under its temporary
    /// name, with its BLAKE3 hash.
    pub fn finish(mut self, notes: &[(&str, String)]) -> Result<(Draft, String)> {
        let mut metadata = vec![schema_to_metadata_key(self.writer.schema())];
        metadata.extend(notes.iter().map(|(key, value)| KeyValue {
            key: key.to_string(),
            value: Some(value.clone()),
        }));
        let failure = (self.failure).or_else(|| self.writer.end(Some(metadata)).err());
        let sink = self.writer.into_inner();
        let failed = Error::io("write", &self.path);
        if let Some(cause) = sink.failure.or(failure.map(io::Error::other)) {
            return Err(failed(cause));
        }
        let draft = (sink.file.into_inner()).map_err(|error| failed(error.into_error()))?;
        Ok((draft, sink.hasher.finalize().to_hex().to_string()))
    }
}
