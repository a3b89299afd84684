//! A macro's parameter, written `name type`, or `name type…` for any number of arguments.

use std::fmt;

use arrow::datatypes::DataType;

use alula_core::functions::primitives::is_variant;

/// What it takes. The binder converts an argument to the plainest type of that kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParameterType {
    Any,
    Text,
    Bytes,
    Integer,
    Number,
    /// A date, a timestamp, or text that is one.
    Moment,
    Date,
    /// A timestamp with a zone.
    Instant,
    /// Any of those, a time of day or an interval.
    Temporal,
    /// Or text that is one.
    Interval,
    List,
    Map,
    /// Text, or a `VARIANT`.
    Json,
    /// Any value, which becomes JSON text unless it is that.
    AsJson,
    /// Text, or an integer that is an index.
    Path,
    /// A literal path with `*`.
    Wildcard,
    /// A literal format with `%z`.
    OffsetFormat,
    /// Text, or a word such as `day` without quotes.
    Unit,
}

const NAMES: [(&str, ParameterType); 18] = {
    use ParameterType::*;
    [
        ("any", Any),
        ("text", Text),
        ("bytes", Bytes),
        ("integer", Integer),
        ("number", Number),
        ("moment", Moment),
        ("date", Date),
        ("instant", Instant),
        ("temporal", Temporal),
        ("interval", Interval),
        ("list", List),
        ("map", Map),
        ("json", Json),
        ("as_json", AsJson),
        ("path", Path),
        ("wildcard", Wildcard),
        ("offset_format", OffsetFormat),
        ("unit", Unit),
    ]
};

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: ParameterType,
    pub is_repeated: bool,
}

impl Parameter {
    pub(super) fn new(text: &'static str) -> Self {
        let single = text.trim_end_matches('…');
        let (name, kind) = single.split_once(' ').unwrap_or((single, "any"));
        let (_, kind) = NAMES.into_iter().find(|(own, _)| *own == kind).expect("a macro's parameter has a known type");
        Self { name, kind, is_repeated: single != text }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.is_repeated { "…" } else { "" })
    }
}

impl ParameterType {
    /// `literal` is the argument's text, if it is a literal string.
    pub fn takes(self, data_type: &DataType, literal: Option<&str>) -> bool {
        use DataType::*;
        let is_date = matches!(data_type, Date32 | Date64);
        match self {
            _ if let Dictionary(_, values) = data_type => self.takes(values, literal),
            Self::Wildcard => literal.is_some_and(|path| {
                alula_core::functions::primitives::JsonPath::parse(path).is_ok_and(|path| path.has_wildcard())
            }),
            Self::OffsetFormat => literal.is_some_and(|format| format.replace("%%", "").contains("%z")),
            // These come before a definition for more types, which is the one for NULL.
            Self::Date => is_date,
            Self::Instant => matches!(data_type, Timestamp(_, Some(_))),
            _ if data_type.is_null() => true,
            Self::Any | Self::AsJson => true,
            Self::Text | Self::Unit => data_type.is_string(),
            Self::Bytes => data_type.is_string() || data_type.is_binary(),
            Self::Integer => data_type.is_integer(),
            Self::Number => data_type.is_numeric(),
            Self::Moment => is_date || data_type.is_string() || matches!(data_type, Timestamp(..)),
            Self::Temporal => data_type.is_temporal() || data_type.is_string(),
            Self::Interval => matches!(data_type, Interval(_) | Duration(_)) || literal.is_some(),
            Self::List => data_type.is_list(),
            Self::Map => matches!(data_type, Map(..)),
            Self::Json => data_type.is_string() || is_variant(data_type),
            Self::Path => data_type.is_string() || data_type.is_integer(),
        }
    }
}
