//! Times, sizes, shares and named choices, as people type them.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::{self, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Reads any TOML scalar as text, without the spaces around it, and parses that.
pub(super) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(input: D) -> Result<T, D::Error> {
    struct Scalar<T>(PhantomData<T>);
    impl<T: FromStr<Err = String>> Visitor<'_> for Scalar<T> {
        type Value = T;
        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a string")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.trim().parse().map_err(E::custom)
        }
        fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
            self.visit_str(&value.to_string())
        }
        fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
            self.visit_str(&value.to_string())
        }
        fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
            self.visit_str(&value.to_string())
        }
    }
    input.deserialize_any(Scalar(PhantomData))
}

macro_rules! deserialize_from_text {
    ($($name:ident $([$($example:literal),*])?),*) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::recipe::values::parsed(input)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let mut schema = $crate::recipe::schema::scalar();
                $(schema.insert("examples".into(), serde_json::json!([$($example),*]));)?
                schema.insert("title".into(), stringify!($name).into());
                schema
            }
        }
    )*};
}
pub(super) use deserialize_from_text;

/// Defines an enum that is read by name in any letter case. A variant's first name is its own.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal $(| $alias:literal)*),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, PartialEq, serde::Serialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant),*
        }

        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                match text.to_lowercase().as_str() {
                    $($text $(| $alias)* => Ok(Self::$variant),)*
                    _ => Err(format!("unknown value `{text}`, expected one of `{}`", [$($text),*].join("`, `"))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, out)
            }
        }

        $crate::recipe::values::deserialize_from_text!($name [$($text),*]);
    };
}
pub(super) use choice;

/// Reads a list, or one item as a list of one.
pub(super) fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    struct Items<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
        type Value = Vec<T>;
        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a value or a list of values")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(text.into_deserializer())?])
        }
        fn visit_i64<E: de::Error>(self, value: i64) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(value.into_deserializer())?])
        }
        fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
        }
    }
    input.deserialize_any(Items(PhantomData))
}

deserialize_from_text!(
    Time["30s"],
    Size["4GiB"],
    Share["3%"],
    Speedup["1.2x"],
    Growth["25% or 32MiB"],
    Version["2.31"]
);

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)
}

/// `30s`, `2 min`, `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let time = humantime::parse_duration(&text.to_lowercase()).ok();
        time.filter(|time| time.as_secs() <= 365 * 24 * 3600).map(Self).ok_or_else(|| {
            format!("`{text}` is not a time; write one with its unit, such as \"30s\" or \"2 min\"")
        })
    }
}

/// `4GiB`, `500 MB`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.parse::<ByteSize>().ok().filter(|_| text.ends_with(char::is_alphabetic));
        size.map(|size| Self(size.as_u64())).ok_or_else(|| {
            format!("`{text}` is not a size; write one with its unit, such as \"512MiB\" or \"4 GB\"")
        })
    }
}

/// `3%`, or a fraction below 1. A bare `3` or `1` could mean either, and is refused.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Share(pub f64);

impl FromStr for Share {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let share = match text.trim().strip_suffix('%') {
            Some(percent) => number(percent).map(|percent| percent / 100.0),
            None => number(text).filter(|fraction| *fraction < 1.0),
        };
        share.map(Self).ok_or_else(|| format!("`{text}` is not a share; write a percentage, such as \"3%\""))
    }
}

/// `1.2`, `1.2x` or `20%`: all the same speedup.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Speedup(pub f64);

impl FromStr for Speedup {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let ratio = match text.ends_with('%') {
            true => text.parse::<Share>().ok().map(|share| 1.0 + share.0),
            false => number(text.trim_end_matches(['x', 'X', '×'])).filter(|ratio| *ratio >= 0.5),
        };
        ratio.map(Self).ok_or_else(|| format!("`{text}` is not a speedup; write \"1.2x\" or \"20%\""))
    }
}

/// How far past the generic build's figure a variant may go: `25%`, `32MiB`, or
/// `25% or 32MiB` for whichever is more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Growth {
    pub share: f64,
    pub bytes: u64,
}

impl Growth {
    /// The most that is allowed where the generic build has `generic` bytes.
    pub fn limit(self, generic: u64) -> u64 {
        generic.saturating_add(self.bytes.max((generic as f64 * self.share) as u64))
    }
}

impl FromStr for Growth {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let mut growth = Self::default();
        for part in text.to_lowercase().split(" or ").map(str::trim) {
            match part.ends_with('%') {
                true => growth.share = part.parse::<Share>()?.0,
                false => growth.bytes = part.parse::<Size>().map_err(|error| error + ", or a percentage")?.0,
            }
        }
        Ok(growth)
    }
}

/// `2.31`, as numbers that compare in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Version(pub Vec<u32>);

impl FromStr for Version {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split('.').map(str::parse).collect::<Result<_, _>>();
        numbers.map(Self).map_err(|_| format!("`{text}` is not a version; write one such as \"2.31\""))
    }
}

choice! {
    /// Whether a factor is measured first, always used, or never used.
    Switch { Auto = "auto", On = "on" | "true", Off = "off" | "false" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!("2 min".parse(), Ok(Time(Duration::from_secs(120))));
        assert_eq!("1.5S".parse(), Ok(Time(Duration::from_millis(1500))));
        assert_eq!("4GiB".parse(), Ok(Size(4 << 30)));
        assert_eq!("500 mb".parse(), Ok(Size(500_000_000)));
        assert_eq!("3 %".parse(), Ok(Share(0.03)));
        assert_eq!("0.03".parse(), Ok(Share(0.03)));
        assert_eq!("1.25x".parse::<Speedup>(), "25%".parse());
        let budget: Growth = "25% or 32MiB".parse().unwrap();
        assert_eq!([budget.limit(1 << 20), budget.limit(1 << 30)], [33 << 20, 5 << 28]);
    }

    #[test]
    fn a_number_that_could_mean_two_things_is_refused() {
        assert!("3".parse::<Share>().is_err());
        assert!("30".parse::<Time>().is_err());
        assert!("512".parse::<Size>().is_err());
        assert!("0.1".parse::<Speedup>().is_err());
        assert!("NaN%".parse::<Share>().is_err());
    }
}
