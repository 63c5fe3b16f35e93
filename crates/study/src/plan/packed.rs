//! JSON held as text, which takes a tenth of the memory of a tree.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::study_file::position;

/// A JSON value that is read seldom, and of which a study may have 100,000.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PackedJson(Box<str>);

impl PackedJson {
    /// The value itself.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// Whether there is a value at a dotted key.
    pub(crate) fn has(&self, key: &str) -> bool {
        json_at(&self.value(), key).is_some()
    }
}

impl From<Value> for PackedJson {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

impl Serialize for PackedJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PackedJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

/// The value at a dotted key, with lists counting from 1.
pub(super) fn json_at<'a>(values: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(values, |value, part| match value {
        Value::Array(items) => items.get(position(part)?),
        _ => value.get(part),
    })
}
