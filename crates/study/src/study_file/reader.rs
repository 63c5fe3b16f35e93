//! Deserialises plain `derive(Deserialize)` types from [`Node`]s, so that every error has its line.
//!
//! An enum is read from a table's `kind`, or from a bare string that stands for `{ kind = "..." }`.

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor,
    value::StrDeserializer,
};

use super::{Checked, Node, Problem, Value};

impl Node {
    /// This value as a `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Checked<T> {
        self.read_without(&[])
    }

    /// This table as a `T`, leaving out the keys that the caller reads.
    pub fn read_without<T: DeserializeOwned>(&self, taken: &[&str]) -> Checked<T> {
        read(std::marker::PhantomData, self, taken)
    }

    /// The value under `key` as a `T`, if there is one.
    pub fn read_key<T: DeserializeOwned>(&self, key: &str) -> Checked<Option<T>> {
        self.child(key).map(Self::read).transpose()
    }
}

fn read<'de, S: DeserializeSeed<'de>>(seed: S, node: &Node, taken: &[&str]) -> Checked<S::Value> {
    let outcome = seed.deserialize(Reader { node, taken });
    outcome.map_err(|problem| match node.value {
        // The span of a document is empty, and that of a table may be many lines.
        Value::Table(_) if node.key_span.is_empty() => problem,
        Value::Table(_) => problem.at(&node.key_span),
        _ => problem.at(&node.span),
    })
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    taken: &'a [&'a str],
}

impl<'a> Reader<'a> {
    fn entries(self) -> Checked<impl Iterator<Item = (&'a String, &'a Node)>> {
        let entries = self.node.table()?.iter();
        Ok(entries.filter(move |(key, _)| !self.taken.contains(&key.as_str())))
    }

    fn refuse_keys_outside(self, fields: &[&str]) -> Checked<()> {
        let mut entries = self.entries()?;
        match entries.find(|(key, _)| !fields.contains(&key.as_str())) {
            None => Ok(()),
            Some((key, node)) if key.contains('.') => {
                let problem = Problem::new(format!("unknown key `{key}`")).at(&node.key_span);
                Err(problem.help("quotes make the dots part of one name: write it without them"))
            }
            Some((key, node)) => {
                let valid = self.taken.iter().chain(fields).copied();
                Err(Problem::unknown("key", key, valid).at(&node.key_span))
            }
        }
    }

    fn whole_number<'de, V: Visitor<'de>>(
        self,
        least: i128,
        greatest: i128,
        visitor: V,
    ) -> Checked<V::Value> {
        let bound = match self.node.value {
            Value::Integer(number) if i128::from(number) < least => format!("at least {least}"),
            Value::Integer(number) if i128::from(number) <= greatest => {
                return visitor.visit_i64(number);
            }
            Value::Integer(_) => format!("at most {greatest}"),
            _ => return Err(self.node.mismatch("a whole number")),
        };
        Err(self.node.mismatch(&format!("a whole number of {bound}")))
    }
}

macro_rules! whole_numbers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
            self.whole_number(<$type>::MIN.into(), <$type>::MAX.into(), visitor)
        }
    )*};
}

macro_rules! expecting {
    ($($($method:ident)+: $pattern:pat => $expected:literal),*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
            match self.node.value {
                $pattern => self.deserialize_any(visitor),
                _ => Err(self.node.mismatch($expected)),
            }
        }
    )+)*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        match &self.node.value {
            Value::Integer(number) => match u64::try_from(*number) {
                Ok(count) => visitor.visit_u64(count),
                Err(_) => visitor.visit_i64(*number),
            },
            Value::Number(number) => visitor.visit_f64(*number),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Table(_) => visitor.visit_map(Entries {
                entries: self.entries()?,
                value: None,
            }),
        }
    }

    whole_numbers!(
        deserialize_i8: i8, deserialize_i16: i16, deserialize_i32: i32, deserialize_i64: i64,
        deserialize_u8: u8, deserialize_u16: u16, deserialize_u32: u32, deserialize_u64: u64
    );

    expecting!(
        deserialize_f32 deserialize_f64: Value::Integer(_) | Value::Number(_) => "a number",
        deserialize_bool: Value::Boolean(_) => "true or false",
        deserialize_char deserialize_str deserialize_string: Value::Text(_) => "text in quotes",
        deserialize_seq: Value::List(_) => "a list",
        deserialize_map: Value::Table(_) => "a table"
    );

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        self.refuse_keys_outside(&[])?;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Checked<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Checked<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Checked<V::Value> {
        match &self.node.value {
            Value::List(items) if items.len() == length => self.deserialize_any(visitor),
            _ => Err(self.node.problem(format!("expected a list of {length}"))),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Checked<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Checked<V::Value> {
        self.refuse_keys_outside(fields)?;
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Checked<V::Value> {
        let choices = || variants.join(", ");
        let no_keys;
        let (kind, keys) = match &self.node.value {
            Value::Text(_) => {
                no_keys = self.node.with(Value::default());
                (self.node, &no_keys)
            }
            Value::Table(table) => match table.get("kind") {
                Some(kind) => (kind, self.node),
                None => {
                    return Err(Problem::new("this table needs a `kind`")
                        .help(format!("the choices are {}", choices())));
                }
            },
            _ => return Err(self.node.mismatch(&format!("one of {}", choices()))),
        };
        visitor.visit_enum(Variant { kind, keys })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any!(bytes byte_buf identifier);
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        let item = self.0.next();
        item.map(|item| read(seed, item, &[])).transpose()
    }
}

struct Entries<'a, I> {
    entries: I,
    value: Option<&'a Node>,
}

impl<'de, 'a, I: Iterator<Item = (&'a String, &'a Node)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        let Some((key, node)) = self.entries.next() else {
            return Ok(None);
        };
        self.value = Some(node);
        let key = seed.deserialize(Key(key));
        key.map(Some).map_err(|problem| problem.at(&node.key_span))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<S::Value> {
        let node = self.value.take();
        read(seed, node.expect("serde asks for a key first"), &[])
    }
}

/// A table's key, which a map may want as a number: the `2` of `gamma.2`.
struct Key<'a>(&'a str);

macro_rules! numbered_keys {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
            match self.0.parse::<i64>() {
                Ok(number) if number.to_string() == self.0 => visitor.visit_i64(number),
                _ => Err(Problem::new(format!("expected a number as the key, found `{}`", self.0))),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Key<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_str(self.0)
    }

    numbered_keys!(
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    );

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Checked<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Checked<V::Value> {
        let name: StrDeserializer<'_, Problem> = self.0.into_deserializer();
        visitor.visit_enum(name)
    }

    serde::forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

struct Variant<'a> {
    kind: &'a Node,
    keys: &'a Node,
}

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Problem;
    type Variant = Reader<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Checked<(S::Value, Reader<'a>)> {
        // Serde would take a number for the variant at that position.
        self.kind.read::<String>()?;
        let keys = Reader {
            node: self.keys,
            taken: &["kind"],
        };
        Ok((read(seed, self.kind, &[])?, keys))
    }
}

impl<'de> de::VariantAccess<'de> for Reader<'_> {
    type Error = Problem;

    fn unit_variant(self) -> Checked<()> {
        self.refuse_keys_outside(&[])
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Checked<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Checked<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        self.deserialize_struct("", fields, visitor)
    }
}
