//! Closed sets of names that users type, and the hint for a misspelt one.

use std::fmt;

/// A name outside its set. Prints the nearest valid name, or all of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownName(String);

impl UnknownName {
    pub fn new<'a>(what: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let lower = given.to_lowercase();
        let nearest = known
            .iter()
            .map(|name| (strsim::jaro_winkler(&lower, &name.to_lowercase()), name))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let hint = match nearest {
            None => "none is defined".to_owned(),
            Some((likeness, name)) if likeness >= 0.8 => format!("did you mean `{name}`?"),
            Some((_, name)) => format!("the nearest is `{name}`, out of: {}", known.join(", ")),
        };
        Self(format!("unknown {what} `{given}`; {hint}"))
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UnknownName {}

/// Declares an enum that parses from, prints as and serialises to the given names.
#[macro_export]
macro_rules! named {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$note:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$note])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let found = Self::ALL.iter().find(|item| item.name().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| $crate::UnknownName::new($what, text, [$($text),+]))
            }
        }
    };
}
