//! `optimize.collector`: settings for the Boehm collector.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::values::deserialize_from_text;
use super::{Size, Switch};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Collector {
    /// The initial heap in bytes, or 0 for the collector's own.
    pub heap: u64,
    pub divisor: u16,
    /// 0 for the collector's own choice.
    pub markers: u16,
}

/// `auto`, `off`, or settings such as `heap=256MiB divisor=1 markers=2`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CollectorChoice {
    pub switch: Switch,
    pub settings: Option<Collector>,
}

deserialize_from_text!(CollectorChoice);

impl FromStr for CollectorChoice {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(switch @ (Switch::Auto | Switch::Off)) = text.parse() {
            return Ok(Self { switch, settings: None });
        }
        let refuse = || {
            format!(
                "`{text}` is not \"auto\", \"off\", or settings such as \"heap=256MiB divisor=1 markers=2\""
            )
        };
        // The divisor is the collector's own default.
        let mut settings = Collector { heap: 0, divisor: 3, markers: 0 };
        for part in text.to_lowercase().split([' ', ',']).filter(|part| !part.is_empty()) {
            match part.split_once('=').ok_or_else(refuse)? {
                ("heap", size) => settings.heap = size.parse::<Size>()?.0,
                ("divisor", number) => {
                    settings.divisor =
                        number.parse().ok().filter(|divisor| *divisor > 0).ok_or_else(refuse)?
                }
                ("markers", number) => settings.markers = number.parse().map_err(|_| refuse())?,
                _ => return Err(refuse()),
            }
        }
        Ok(Self { switch: Switch::On, settings: Some(settings) })
    }
}

impl fmt::Display for Collector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heap = if self.heap > 0 { format!("heap={}MiB ", self.heap >> 20) } else { String::new() };
        let markers = if self.markers > 0 { format!(" markers={}", self.markers) } else { String::new() };
        write!(out, "{heap}divisor={}{markers}", self.divisor)
    }
}
