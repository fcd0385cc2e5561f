//! What a cell's style says about its number.

use calamine::{Data, ExcelDateTime, ExcelDateTimeType};
use foldhash::HashMap;

use super::part::{Part, attribute};
use crate::Error;

/// As in Excel.
const LONGEST_FORMAT: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Shown {
    /// With at least so many digits. The format 00000 is how a sheet keeps a code's leading zeros.
    Number(usize),
    Moment,
}

pub struct Styles {
    shown: Vec<Shown>,
    is_from_1904: bool,
}

impl Styles {
    pub fn read(part: Option<Part>, is_from_1904: bool) -> Result<Self, Error> {
        let (mut custom, mut shown) = (HashMap::default(), Vec::new());
        let Some(part) = part else { return Ok(Self { shown, is_from_1904 }) };
        part.each_element(|name, section, tag| {
            let id =
                || Ok::<_, Error>(attribute(tag, "numFmtId")?.and_then(|id| id.parse().ok()).unwrap_or(0));
            match (section, name) {
                ("numFmts", "numFmt") => {
                    custom.insert(id()?, by_code(&attribute(tag, "formatCode")?.unwrap_or_default()));
                }
                ("cellXfs", "xf") => {
                    let id = id()?;
                    shown.push(custom.get(&id).copied().unwrap_or(built_in(id)));
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { shown, is_from_1904 })
    }

    /// The value, and its least number of digits.
    pub fn apply(&self, style: usize, number: f64) -> (Data, usize) {
        match self.shown.get(style).copied().unwrap_or(Shown::Number(0)) {
            Shown::Number(digits) => (Data::Float(number), digits),
            Shown::Moment => (
                Data::DateTime(ExcelDateTime::new(number, ExcelDateTimeType::DateTime, self.is_from_1904)),
                0,
            ),
        }
    }
}

/// Those from 27 to 36 and from 50 are East Asian and Thai. 46 and 79 are durations.
fn built_in(id: u32) -> Shown {
    match id {
        14..=22 | 27..=36 | 45 | 47 | 50..=58 | 71..=78 | 80 | 81 => Shown::Moment,
        _ => Shown::Number(0),
    }
}

fn by_code(code: &str) -> Shown {
    if code.bytes().all(|digit| digit == b'0') {
        return Shown::Number(code.len().min(LONGEST_FORMAT));
    }
    let code = code.to_ascii_lowercase();
    let mut letters = code.chars();
    while let Some(letter) = letters.next() {
        match letter {
            ';' => break,
            '\\' | '_' | '*' => drop(letters.next()),
            '"' => drop(letters.find(|&letter| letter == '"')),
            '[' => {
                // A duration such as [h], or else a colour, a condition or a locale.
                let inside: String = letters.by_ref().take_while(|&letter| letter != ']').collect();
                if inside.chars().all(|letter| "hms".contains(letter)) {
                    break;
                }
            }
            'y' | 'm' | 'd' | 'h' | 's' => return Shown::Moment,
            _ => {}
        }
    }
    Shown::Number(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_formats_own_letters_make_a_date() {
        for code in ["d.m.yyyy", "[$-405]d\\.\\ mmmm\\ yyyy;@", "\"born \"DD/MM/YY", "h:mm AM/PM"] {
            assert_eq!(by_code(code), Shown::Moment, "{code}");
        }
        for code in
            ["General", "0.00\" days\"", "[Red]#,##0\\m", "[h]:mm", "#,##0 [$USD]", "0_d;\"x\"d", "0.0E+00"]
        {
            assert_eq!(by_code(code), Shown::Number(0), "{code}");
        }
    }
}
