//! Avro's types, and its encoding of their values.

use crate::format::parquet::thrift::signed_varint;

pub(super) enum Type {
    Null,
    Boolean,
    /// An `int`, a `long` or an `enum`.
    Integer,
    Float,
    Double,
    /// With their number, if that is fixed. A string is bytes too.
    Bytes {
        length: Option<usize>,
        is_decimal: bool,
    },
    Array(Box<Type>),
    Union(Vec<Type>),
    Record(Vec<(String, Type)>),
}

impl Type {
    /// `fixed` has the named types of that kind that have been defined. Iceberg uses no record's name twice.
    pub fn parse(schema: &serde_json::Value, fixed: &mut Vec<(String, usize, bool)>) -> Option<Self> {
        if let Some(branches) = schema.as_array() {
            return branches.iter().map(|branch| Self::parse(branch, fixed)).collect::<Option<_>>().map(Self::Union);
        }
        let Some(name) = schema.as_str().or(schema["type"].as_str()) else {
            return Self::parse(schema.get("type")?, fixed);
        };
        let is_decimal = schema["logicalType"] == "decimal";
        Some(match name {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "int" | "long" | "enum" => Self::Integer,
            "float" => Self::Float,
            "double" => Self::Double,
            "bytes" | "string" => Self::Bytes { length: None, is_decimal },
            "fixed" => {
                let length = usize::try_from(schema["size"].as_u64()?).ok()?;
                fixed.push((schema["name"].as_str()?.to_owned(), length, is_decimal));
                Self::Bytes { length: Some(length), is_decimal }
            }
            "array" => Self::Array(Box::new(Self::parse(&schema["items"], fixed)?)),
            "map" => Self::map_of(Self::parse(&schema["values"], fixed)?),
            "record" => {
                let mut field = |field: &serde_json::Value| {
                    Some((field["name"].as_str()?.to_owned(), Self::parse(&field["type"], fixed)?))
                };
                Self::Record(schema["fields"].as_array()?.iter().map(&mut field).collect::<Option<_>>()?)
            }
            other => {
                let (_, length, is_decimal) = fixed.iter().find(|(name, ..)| name == other)?;
                Self::Bytes { length: Some(*length), is_decimal: *is_decimal }
            }
        })
    }

    /// A map is stored as an array of its entries is.
    fn map_of(values: Self) -> Self {
        Self::Array(Box::new(Self::Record(vec![("key".into(), Self::BYTES), ("value".into(), values)])))
    }

    const BYTES: Self = Self::Bytes { length: None, is_decimal: false };

    /// Takes one value off the `stored` bytes.
    pub fn read<'a>(&'a self, stored: &mut &'a [u8]) -> Option<Value<'a>> {
        let whole = *stored;
        match self {
            Self::Null => return Some(Value::Null),
            Self::Boolean => return Some(Value::Number((*stored.split_off_first()? != 0).into())),
            Self::Integer => return signed_varint(stored).map(Value::Number),
            Self::Float => {
                return Some(Value::Float(f32::from_le_bytes(stored.split_off(..4)?.try_into().ok()?).into()));
            }
            Self::Double => return Some(Value::Float(f64::from_le_bytes(stored.split_off(..8)?.try_into().ok()?))),
            Self::Bytes { length, is_decimal } => {
                let length = length.or_else(|| count(stored))?;
                return stored.split_off(..length).map(if *is_decimal { Value::Decimal } else { Value::Bytes });
            }
            Self::Union(branches) => return branches.get(count(stored)?)?.read(stored),
            Self::Array(item) => each_item(stored, |stored| item.read(stored).map(drop))?,
            Self::Record(fields) => fields.iter().try_for_each(|(_, field)| field.read(stored).map(drop))?,
        }
        Some(Value::Nested(self, &whole[..whole.len() - stored.len()]))
    }
}

pub(super) fn count(stored: &mut &[u8]) -> Option<usize> {
    signed_varint(stored)?.try_into().ok()
}

/// Calls `take` for each item of an array. It must take some bytes, or a few bytes could claim endless items.
pub(super) fn each_item<'a>(stored: &mut &'a [u8], mut take: impl FnMut(&mut &'a [u8]) -> Option<()>) -> Option<()> {
    loop {
        let items = signed_varint(stored)?;
        if items == 0 {
            return Some(());
        }
        if items < 0 {
            // The block's size in bytes.
            signed_varint(stored)?;
        }
        for _ in 0..items.unsigned_abs() {
            let before = stored.len();
            take(stored).filter(|()| stored.len() < before)?;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Null,
    /// Also a boolean, a date or a time.
    Number(i64),
    Float(f64),
    Bytes(&'a [u8]),
    /// Its digits, from the highest byte on.
    Decimal(&'a [u8]),
    /// An array or a record, as it is stored.
    Nested(&'a Type, &'a [u8]),
}

/// Each of these gives `None` for NULL, and for a value of another type.
impl<'a> Value<'a> {
    pub fn is_there(self) -> bool {
        !matches!(self, Self::Null)
    }

    pub fn number(self) -> Option<i64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn count(self) -> Option<u64> {
        self.number()?.try_into().ok()
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn record(self) -> Option<Record<'a>> {
        let Self::Nested(schema, mut stored) = self else { return None };
        Record::read(schema, &mut stored)
    }

    pub fn items(self) -> Option<Vec<Self>> {
        let Self::Nested(Type::Array(item), mut stored) = self else { return None };
        let mut items = Vec::new();
        each_item(&mut stored, |stored| item.read(stored).map(|value| items.push(value)))?;
        Some(items)
    }

    /// In a map from field ids, the value for one, or else NULL.
    pub fn of_id(self, id: u32) -> Self {
        let mut found = Self::Null;
        if let Self::Nested(Type::Array(entry), mut stored) = self
            && let Type::Record(pair) = &**entry
            && let [(_, keys), (_, values)] = &pair[..]
        {
            each_item(&mut stored, |stored| {
                let (key, value) = (keys.read(stored)?, values.read(stored)?);
                if key.number() != Some(id.into()) {
                    return Some(());
                }
                found = value;
                None
            });
        }
        found
    }
}

pub(super) struct Record<'a> {
    fields: &'a [(String, Type)],
    pub values: Vec<Value<'a>>,
}

impl<'a> Record<'a> {
    pub fn read(schema: &'a Type, stored: &mut &'a [u8]) -> Option<Self> {
        let Type::Record(fields) = schema else { return None };
        let mut values = Vec::with_capacity(fields.len());
        for (_, field) in fields {
            values.push(field.read(stored)?);
        }
        Some(Self { fields, values })
    }

    /// NULL if it has no such field.
    pub fn get(&self, name: &str) -> Value<'a> {
        self.fields.iter().position(|(own, _)| own == name).map_or(Value::Null, |position| self.values[position])
    }
}
