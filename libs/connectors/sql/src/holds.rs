//! What a column can hold, and what a source column is, in terms that no one database owns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};

/// Which timestamps a column takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    /// Wall-clock readings, which have no time zone.
    Without,
    /// Instants.
    With,
    /// Both; instants are stored in UTC.
    Either,
}

/// What a column of fixed width does with the spaces at the end of a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    None,
    Added,
    Stripped,
}

/// How a column keeps JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonStore {
    Verbatim,
    /// Parsed, with exact numbers: PostgreSQL's `jsonb`.
    Parsed,
    /// Parsed, and exact only for integers of 64 bits: MySQL's `json` can misread a double's last digit.
    WholeNumbersOnly,
}

/// `digits` are those after the point of a second.
#[derive(Debug, Clone)]
pub enum Holds {
    Boolean,
    Integer {
        bits: u8,
        signed: bool,
    },
    Float32,
    Float64,
    /// A precision and a scale, or no limit.
    Decimal(Option<(i32, i32)>),
    /// Decimals and `uint64`, written out, where the function accepts their precision and scale.
    DecimalText(fn(i32, i32) -> bool),
    Text {
        max_chars: Option<usize>,
        padding: Padding,
    },
    Enum(Arc<HashSet<String>>),
    Bytes {
        exact_length: Option<usize>,
    },
    Uuid,
    /// Nested values, as JSON.
    Nested(JsonStore),
    /// Strings that are JSON documents already.
    JsonText(JsonStore),
    Date,
    Time {
        digits: u32,
    },
    Timestamp {
        digits: u32,
        zone: Zone,
    },
    Interval {
        digits: u32,
    },
    /// `element_id` is the destination's own number for the element's type.
    Array {
        element: Box<Holds>,
        element_id: u32,
    },
    /// The first of these that fits the source. With none, only a column of nulls fits.
    AnyOf(Vec<Holds>),
}

impl Holds {
    pub const TEXT: Self = Self::Text { max_chars: None, padding: Padding::None };
    pub const BYTES: Self = Self::Bytes { exact_length: None };
    pub const BIGINT: Self = Self::Integer { bits: 64, signed: true };
    pub const UNSUPPORTED: Self = Self::AnyOf(Vec::new());

    pub fn json(store: JsonStore) -> Self {
        Self::AnyOf(vec![Self::Nested(store), Self::JsonText(store)])
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Text { .. })
            || matches!(self, Self::AnyOf(choices) if choices.iter().any(Self::is_text))
    }

    /// Dates, times and intervals to the nanosecond, as text can hold them.
    pub fn any_time() -> Self {
        Self::AnyOf(vec![
            Self::Date,
            Self::Time { digits: 9 },
            Self::Timestamp { digits: 9, zone: Zone::Either },
            Self::Interval { digits: 9 },
        ])
    }
}

/// A source type without its layout, from which a connector picks the type that `createTable` uses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Integer {
        bits: u8,
        signed: bool,
    },
    Float32,
    Float64,
    /// The scale is never negative, nor above the precision.
    Decimal {
        precision: i32,
        scale: i32,
    },
    Text,
    Bytes,
    Uuid,
    Date,
    Time,
    Timestamp {
        zoned: bool,
    },
    Interval,
    /// A list of plain values.
    List(Box<Kind>),
    Nested,
}

impl Kind {
    pub fn of(field: &Field) -> Self {
        match field.data_type() {
            DataType::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => Self::Uuid,
            other => Self::of_type(other),
        }
    }

    pub(crate) fn of_type(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Boolean => Self::Boolean,
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Self::Integer {
                bits: data_type.primitive_width().unwrap_or(8) as u8 * 8,
                signed: data_type.is_signed_integer(),
            },
            Float16 | Float32 => Self::Float32,
            Float64 => Self::Float64,
            Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
                let (precision, scale) = (i32::from(*p), i32::from(*s));
                Self::Decimal { precision: (precision - scale.min(0)).max(scale), scale: scale.max(0) }
            }
            Null | Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(_, zone) => Self::Timestamp { zoned: zone.is_some() },
            Duration(_) | Interval(_) => Self::Interval,
            Dictionary(_, values) => Self::of_type(values),
            RunEndEncoded(_, values) => Self::of(values),
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
                match Self::of(item) {
                    Self::List(_) | Self::Nested => Self::Nested,
                    plain => Self::List(Box::new(plain)),
                }
            }
            Struct(_) | Map(..) | Union(..) => Self::Nested,
        }
    }
}
