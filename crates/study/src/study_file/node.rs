//! TOML values that remember where they were written.

use std::fmt;

use indexmap::IndexMap;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Checked, Problem, Span};
use crate::support::EXACT_BELOW;

/// How deeply tables and lists may nest.
const MAX_DEPTH: usize = 32;

/// A value, with its place in the file and that of its key.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    pub value: Value,
    pub span: Span,
    pub key_span: Span,
}

pub(crate) type Table = IndexMap<String, Node>;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// Any whole number, whether written `20` or `20.0`.
    Integer(i64),
    /// Any other finite number.
    Number(f64),
    Boolean(bool),
    Text(String),
    List(Vec<Node>),
    Table(Table),
}

impl Default for Value {
    fn default() -> Self {
        Self::Table(Table::new())
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        match number.fract() == 0.0 && number.abs() <= EXACT_BELOW {
            true => Self::Integer(number as i64),
            false => Self::Number(number),
        }
    }
}

impl Node {
    /// Parses a whole document.
    pub fn parse(text: &str) -> Checked<Self> {
        let table = DeTable::parse(text).map_err(|error| {
            let problem = Problem::new(format!("not valid TOML: {}", error.message()));
            let Some(span) = error.span() else {
                return problem;
            };
            match text.as_bytes().get(span.start..) {
                Some([b',', b'0'..=b'9', ..]) => problem
                    .at(&span)
                    .help("write a number with a point and no commas: 1000.5"),
                _ => problem.at(&span),
            }
        })?;
        let document = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        Self::convert(&document, 0..0, 0)
    }

    /// Parses one value from the command line, where text needs no quotes.
    pub fn parse_argument(text: &str) -> Checked<Self> {
        match DeValue::parse(text) {
            Ok(value) => Self::convert(&value, 0..0, 0),
            Err(_) => Ok(Self::default().with(Value::Text(text.into()))),
        }
    }

    fn convert(source: &Spanned<DeValue<'_>>, key_span: Span, depth: usize) -> Checked<Self> {
        let span = source.span();
        let refuse = |message: &str| Problem::new(message).at(&span);
        if depth > MAX_DEPTH {
            return Err(too_deep().at(&span));
        }
        let value = match source.get_ref() {
            DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix())
                .map(Value::Integer)
                .map_err(|_| refuse("this number is too large").help("keep it under 2^63"))?,
            DeValue::Float(digits) => match digits.as_str().parse::<f64>() {
                Ok(number) if number.is_finite() => number.into(),
                _ => {
                    return Err(refuse(&format!("`{digits}` is not a finite number"))
                        .help("give a number, or leave the key out"));
                }
            },
            DeValue::Boolean(flag) => Value::Boolean(*flag),
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Datetime(_) => {
                return Err(refuse("no key takes a date or time").help("put it in quotes"));
            }
            DeValue::Array(items) => {
                let item = |item: &Spanned<_>| Self::convert(item, item.span(), depth + 1);
                Value::List(items.iter().map(item).collect::<Checked<_>>()?)
            }
            DeValue::Table(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    let node = Self::convert(value, key.span(), depth + 1)?;
                    Ok((key.get_ref().to_string(), node))
                });
                Value::Table(entries.collect::<Checked<_>>()?)
            }
        };
        Ok(Self {
            value,
            span,
            key_span,
        })
    }

    /// Another value in this one's place.
    pub fn with(&self, value: Value) -> Self {
        Self {
            value,
            span: self.span.clone(),
            key_span: self.key_span.clone(),
        }
    }

    /// A problem that points at this value.
    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem::new(message).at(&self.span)
    }

    /// The entries of a table.
    pub fn table(&self) -> Checked<&Table> {
        match &self.value {
            Value::Table(table) => Ok(table),
            _ => Err(self.mismatch("a table")),
        }
    }

    /// The items of a list that may not be empty.
    pub fn items(&self) -> Checked<&[Self]> {
        match &self.value {
            Value::List(items) if items.is_empty() => Err(self
                .problem("this list is empty")
                .help("give at least one item, or leave the key out")),
            Value::List(items) => Ok(items),
            _ => Err(self.mismatch("a list")),
        }
    }

    /// The problem that this is not what was `expected`.
    pub fn mismatch(&self, expected: &str) -> Problem {
        let found = match &self.value {
            Value::List(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
            _ => format!("`{self}`"),
        };
        self.problem(format!("expected {expected}, found {found}"))
    }

    /// A table's entry, or a list's item counting from 1.
    pub fn child(&self, part: &str) -> Option<&Self> {
        match &self.value {
            Value::Table(table) => table.get(part),
            Value::List(items) => items.get(position(part)?),
            _ => None,
        }
    }

    /// The value at a dotted key.
    pub fn get(&self, key: &str) -> Option<&Self> {
        key.split('.').try_fold(self, Self::child)
    }

    /// The value at a dotted key, or as far towards it as the file goes.
    pub fn nearest(&self, key: &str) -> &Self {
        let found = key
            .split('.')
            .try_fold(self, |node, part| node.child(part).ok_or(node));
        found.unwrap_or_else(|last| last)
    }

    /// Takes an entry out of a table.
    pub fn remove(&mut self, key: &str) -> Option<Self> {
        match &mut self.value {
            Value::Table(table) => table.shift_remove(key),
            _ => None,
        }
    }

    /// The text under `key`, if this is a table that has one.
    pub fn text_at(&self, key: &str) -> Option<&str> {
        match &self.child(key)?.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// How many values this holds, with long text counting as several.
    pub fn size(&self) -> usize {
        let bytes = |text: &str| text.len() / 100;
        1 + match &self.value {
            Value::Text(text) => bytes(text),
            Value::List(items) => items.iter().map(Self::size).sum(),
            Value::Table(table) => table.iter().map(|(key, at)| bytes(key) + at.size()).sum(),
            _ => 0,
        }
    }

    /// The canonical text, but a string as it is.
    pub fn unquoted(&self) -> String {
        match &self.value {
            Value::Text(text) => text.clone(),
            _ => self.to_string(),
        }
    }

    /// The values under this table by dotted key, in file order, however the keys were grouped or
    /// quoted. It looks inside every table that is not `whole`.
    pub fn leaves(&self, whole: fn(&Self) -> bool) -> Checked<Vec<(String, &Self)>> {
        let mut leaves = Vec::new();
        for (key, node) in self.table()? {
            match &node.value {
                Value::Table(table) if !table.is_empty() && !whole(node) => {
                    let inner = node.leaves(whole)?.into_iter();
                    leaves.extend(inner.map(|(rest, leaf)| (format!("{key}.{rest}"), leaf)));
                }
                _ => leaves.push((key.clone(), node)),
            }
        }
        leaves.sort_by_key(|(_, node)| node.span.start);
        let mut seen = IndexMap::new();
        for (key, node) in &leaves {
            if let Some(first) = seen.insert(key, node) {
                return Err(given_twice(key, first, node));
            }
        }
        Ok(leaves)
    }

    /// Puts `level` at a dotted key. A table without a `kind` is merged into the old value;
    /// anything else replaces it.
    pub fn set(&mut self, key: &str, level: &Self) -> Checked<()> {
        if key.split('.').count() > MAX_DEPTH {
            return Err(too_deep().at(&level.key_span));
        }
        let mut place = self;
        for part in key.split('.') {
            place = place.entry(part, level)?;
        }
        match &level.value {
            Value::Table(entries) if level.text_at("kind").is_none() => entries
                .iter()
                .try_for_each(|(key, entry)| place.set(key, entry)),
            _ => {
                *place = level.clone();
                Ok(())
            }
        }
    }

    /// The child called `part`, made if need be as though written where `cause` is.
    fn entry(&mut self, part: &str, cause: &Self) -> Checked<&mut Self> {
        if let Value::Text(_) = self.value {
            // `"normal"` is short for `{ kind = "normal" }`.
            self.value = Value::Table(Table::from([("kind".into(), self.clone())]));
        }
        let refuse = |message: String| Problem::new(message).at(&cause.key_span);
        match &mut self.value {
            Value::Table(table) => Ok(table
                .entry(part.into())
                .or_insert_with(|| cause.with(Value::default()))),
            Value::List(items) => {
                let count = items.len();
                let item = position(part).and_then(|at| items.get_mut(at));
                item.ok_or_else(|| {
                    refuse(format!("the list has no item `{part}`"))
                        .help(format!("its items are numbered 1 to {count}"))
                })
            }
            _ => Err(refuse(format!("a single value has no key `{part}`"))
                .also_at(&self.span)
                .help("to replace it by a table, give the table a `kind`")),
        }
    }
}

/// The index that a list position such as `2` stands for.
pub(crate) fn position(part: &str) -> Option<usize> {
    let canonical = !part.starts_with(['0', '+']);
    canonical.then(|| Some(part.parse::<usize>().ok()? - 1))?
}

pub(super) fn given_twice(key: &str, first: &Node, second: &Node) -> Problem {
    Problem::new(format!("`{key}` is given twice"))
        .at(&second.key_span)
        .also_at(&first.key_span)
        .help("keep one of them")
}

fn too_deep() -> Problem {
    Problem::new(format!("keys may nest only {MAX_DEPTH} deep"))
}

/// The canonical text: inline TOML with `kind` first and other keys sorted.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Integer(number) => number.fmt(f),
            Value::Number(number) => write!(f, "{number:?}"),
            Value::Boolean(flag) => flag.fmt(f),
            Value::Text(text) => write!(f, "{}", serde_json::Value::from(text.as_str())),
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Value::Table(table) if table.is_empty() => f.write_str("{}"),
            Value::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| (*key != "kind", *key));
                let entry = |(key, node): (&String, &Self)| format!("{key} = {node}");
                let entries: Vec<_> = entries.into_iter().map(entry).collect();
                write!(f, "{{ {} }}", entries.join(", "))
            }
        }
    }
}
