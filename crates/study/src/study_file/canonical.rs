//! Serialises settings in the form that a study file gives them: the reverse of the reader.

use serde::{Serialize, Serializer, ser};
use serde_json::{Map, Value};

use super::{Checked, Problem};

/// `settings` as JSON in which an enum's variant is a `kind` and unset options are left out.
pub(crate) fn canonical<T: Serialize + ?Sized>(settings: &T) -> Checked<Value> {
    settings.serialize(Canonical)
}

struct Canonical;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Checked<Value> {
            Ok(value.into())
        }
    )*};
}

impl Serializer for Canonical {
    type Ok = Value;
    type Error = Problem;
    type SerializeSeq = List;
    type SerializeTuple = List;
    type SerializeTupleStruct = List;
    type SerializeTupleVariant = ser::Impossible<Value, Problem>;
    type SerializeMap = Table;
    type SerializeStruct = Table;
    type SerializeStructVariant = Table;

    scalars!(
        serialize_bool: bool, serialize_str: &str, serialize_bytes: &[u8],
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64,
        serialize_f32: f32, serialize_f64: f64
    );

    fn serialize_char(self, value: char) -> Checked<Value> {
        Ok(value.to_string().into())
    }

    fn serialize_none(self) -> Checked<Value> {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Checked<Value> {
        canonical(value)
    }

    fn serialize_unit(self) -> Checked<Value> {
        Ok(Map::new().into())
    }

    fn serialize_unit_struct(self, _: &str) -> Checked<Value> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, kind: &str) -> Checked<Value> {
        Ok(kind.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Checked<Value> {
        canonical(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        kind: &str,
        value: &T,
    ) -> Checked<Value> {
        let Value::Object(mut entries) = canonical(value)? else {
            return Err(needs_named_fields(kind));
        };
        entries.insert("kind".into(), kind.into());
        Ok(entries.into())
    }

    fn serialize_seq(self, _: Option<usize>) -> Checked<List> {
        Ok(List::default())
    }

    fn serialize_tuple(self, _: usize) -> Checked<List> {
        Ok(List::default())
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Checked<List> {
        Ok(List::default())
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        kind: &str,
        _: usize,
    ) -> Checked<Self::SerializeTupleVariant> {
        Err(needs_named_fields(kind))
    }

    fn serialize_map(self, _: Option<usize>) -> Checked<Table> {
        Ok(Table::default())
    }

    fn serialize_struct(self, _: &str, _: usize) -> Checked<Table> {
        Ok(Table::default())
    }

    fn serialize_struct_variant(self, _: &str, _: u32, kind: &str, _: usize) -> Checked<Table> {
        let mut table = Table::default();
        table.insert("kind".into(), kind)?;
        Ok(table)
    }
}

fn needs_named_fields(variant: &str) -> Problem {
    Problem::new(format!(
        "the variant `{variant}` needs named fields to be a setting"
    ))
}

#[derive(Default)]
struct List(Vec<Value>);

macro_rules! lists {
    ($($name:ident: $method:ident),*) => {$(
        impl ser::$name for List {
            type Ok = Value;
            type Error = Problem;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Checked<()> {
                self.0.push(canonical(item)?);
                Ok(())
            }

            fn end(self) -> Checked<Value> {
                Ok(self.0.into())
            }
        }
    )*};
}
lists!(
    SerializeSeq: serialize_element,
    SerializeTuple: serialize_element,
    SerializeTupleStruct: serialize_field
);

#[derive(Default)]
struct Table {
    entries: Map<String, Value>,
    next_key: String,
}

impl Table {
    fn insert<T: Serialize + ?Sized>(&mut self, key: String, value: &T) -> Checked<()> {
        let value = canonical(value)?;
        if !value.is_null() {
            self.entries.insert(key, value);
        }
        Ok(())
    }
}

macro_rules! structs {
    ($($name:ident),*) => {$(
        impl ser::$name for Table {
            type Ok = Value;
            type Error = Problem;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> Checked<()> {
                self.insert(key.into(), value)
            }

            fn end(self) -> Checked<Value> {
                Ok(self.entries.into())
            }
        }
    )*};
}
structs!(SerializeStruct, SerializeStructVariant);

impl ser::SerializeMap for Table {
    type Ok = Value;
    type Error = Problem;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Checked<()> {
        self.next_key = match canonical(key)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Checked<()> {
        let key = std::mem::take(&mut self.next_key);
        self.insert(key, value)
    }

    fn end(self) -> Checked<Value> {
        Ok(self.entries.into())
    }
}
