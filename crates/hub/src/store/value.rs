//! How moot's types go into queries and come out of rows.

use std::borrow::Cow;

use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Address, Id, Kind, Level, Name, Priority, Seq, Timestamp};

pub enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
}

pub trait Param {
    fn value(&self) -> Value<'_>;
}

pub trait Column: Sized {
    fn read(value: Value<'_>) -> Option<Self>;
}

/// One column, or a tuple of them.
pub trait Row: Sized {
    fn read<'a>(column: impl Fn(usize) -> Option<Value<'a>>) -> Option<Self>;
}

/// Stores a type as an integer.
#[macro_export]
macro_rules! sql_integer {
    ($type:ty, |$it:ident| $to:expr, |$number:ident| $from:expr) => {
        impl $crate::store::Param for $type {
            fn value(&self) -> $crate::store::Value<'_> {
                let $it = *self;
                $crate::store::Value::Integer($to)
            }
        }

        impl $crate::store::Column for $type {
            fn read(value: $crate::store::Value<'_>) -> Option<Self> {
                let $crate::store::Value::Integer($number) = value else { return None };
                $from
            }
        }
    };
}

/// Stores enums by their discriminants, which therefore never change.
#[macro_export]
macro_rules! sql_enum {
    ($($type:ty),*) => {$(
        $crate::sql_integer!($type, |it| it as i64, |number| <$type>::from_repr(number.try_into().ok()?));
    )*};
}

macro_rules! sql_text {
    ($type:ty, |$it:ident| $to:expr, |$text:ident| $from:expr) => {
        impl Param for $type {
            fn value(&self) -> Value<'_> {
                let $it = self;
                Value::Text($to.into())
            }
        }

        impl Column for $type {
            fn read(value: Value<'_>) -> Option<Self> {
                let Value::Text($text) = value else { return None };
                $from
            }
        }
    };
}

sql_integer!(i64, |it| it, |number| Some(number));
sql_integer!(u32, |it| it.into(), |number| number.try_into().ok());
sql_integer!(usize, |it| it.try_into().unwrap_or(i64::MAX), |number| number.try_into().ok());
sql_integer!(bool, |it| it.into(), |number| Some(number != 0));
sql_integer!(Seq, |it| it.0, |number| Some(Seq(number)));
sql_integer!(Timestamp, |it| it.0, |number| Some(Timestamp(number)));
sql_enum!(Kind, Level, Priority);
sql_text!(String, |it| it.as_str(), |text| Some(text.into()));
sql_text!(Project, |it| it.0.as_str(), |text| Some(Project(text.into())));
sql_text!(Name, |it| it.as_str(), |text| text.parse().ok());
sql_text!(Id, |it| it.as_str(), |text| text.parse().ok());
sql_text!(Address, |it| it.to_string(), |text| text.parse().ok());

impl Param for &str {
    fn value(&self) -> Value<'_> {
        Value::Text((*self).into())
    }
}

impl Param for Vec<u8> {
    fn value(&self) -> Value<'_> {
        Value::Bytes(self)
    }
}

impl Column for Vec<u8> {
    fn read(value: Value<'_>) -> Option<Self> {
        let Value::Bytes(bytes) = value else { return None };
        Some(bytes.into())
    }
}

impl Param for blake3::Hash {
    fn value(&self) -> Value<'_> {
        Value::Bytes(self.as_bytes())
    }
}

impl Column for blake3::Hash {
    fn read(value: Value<'_>) -> Option<Self> {
        let Value::Bytes(bytes) = value else { return None };
        Self::from_slice(bytes).ok()
    }
}

impl Param for [u8; 32] {
    fn value(&self) -> Value<'_> {
        Value::Bytes(self)
    }
}

impl Column for [u8; 32] {
    fn read(value: Value<'_>) -> Option<Self> {
        <blake3::Hash as Column>::read(value).map(Into::into)
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

impl<T: Column> Column for Option<T> {
    fn read(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::read(value).map(Some),
        }
    }
}

impl<T: Column> Row for T {
    fn read<'a>(column: impl Fn(usize) -> Option<Value<'a>>) -> Option<Self> {
        Column::read(column(0)?)
    }
}

macro_rules! tuples {
    ($($part:ident)*) => {
        impl<$($part: Column),*> Row for ($($part,)*) {
            fn read<'a>(column: impl Fn(usize) -> Option<Value<'a>>) -> Option<Self> {
                let mut indices = 0..;
                Some(($(<$part as Column>::read(column(indices.next()?)?)?,)*))
            }
        }
    };
}

tuples!(A B);
tuples!(A B C);
tuples!(A B C D);
tuples!(A B C D E);
tuples!(A B C D E F);
tuples!(A B C D E F G H I J);
