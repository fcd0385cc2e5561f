//! Streams a sheet's cells.

use std::borrow::Cow;

use calamine::DataType;
use quick_xml::events::{BytesStart, Event};

use super::part::{Part, attribute};
use super::styles::Styles;
use super::texts::Texts;
use crate::Error;
use crate::excel::cell::{Cell, text};
use crate::excel::damaged;

#[derive(Clone, Copy)]
enum Kind {
    /// With its style.
    Number(usize),
    Shared,
    Flag,
    Text,
}

pub fn each_cell(
    mut part: Part,
    styles: &Styles,
    texts: &mut Texts,
    mut take: impl FnMut(Cell) -> Result<bool, Error>,
) -> Result<(), Error> {
    // Both count from 1. A row or a cell that does not say where it is follows the one before.
    let (mut place, mut value, mut is_data) = ((0u32, 0u32), String::new(), false);
    while let Some(event) = part.next()? {
        let (tag, is_empty) = match event {
            Event::Start(tag) => (tag, false),
            Event::Empty(tag) => (tag, true),
            Event::End(tag) => {
                is_data &= tag.local_name().into_inner() != "sheetData";
                continue;
            }
            _ => continue,
        };
        match tag.local_name().into_inner() {
            "c" if is_data => {}
            "row" if is_data => {
                let stated = attribute(&tag, "r")?.and_then(|number| number.parse().ok());
                place = (stated.unwrap_or(place.0.saturating_add(1)), 0);
                continue;
            }
            name => {
                is_data |= name == "sheetData" && !is_empty;
                continue;
            }
        }
        let kind = read_tag(&tag, &mut place)?;
        if is_empty {
            continue;
        }
        part.text(&mut value)?;
        let (text, is_number) = match (kind, value.trim_ascii()) {
            (_, "") => continue,
            (Kind::Shared, number) => (unescaped(texts.get(number.parse().map_err(damaged)?)?), false),
            (Kind::Flag, flag) => {
                (if matches!(flag, "0" | "false") { "false" } else { "true" }.into(), false)
            }
            (Kind::Number(style), number) if let Ok(number) = number.parse() => {
                let (value, digits) = styles.apply(style, number);
                (text(&value, digits).into(), value.is_float())
            }
            (Kind::Number(_) | Kind::Text, text) => (unescaped(text), false),
        };
        let (row, column) = (place.0.saturating_sub(1), place.1.saturating_sub(1));
        if !text.is_empty() && !take(Cell { row, column, text: &text, is_number })? {
            break;
        }
    }
    Ok(())
}

/// Moves `place` to the cell.
fn read_tag(tag: &BytesStart, place: &mut (u32, u32)) -> Result<Kind, Error> {
    let (mut kind, mut style) = (None, 0);
    place.1 = place.1.saturating_add(1);
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(damaged)?;
        match (attribute.key.into_inner(), &*attribute.value) {
            ("r", name) => *place = locate(name).ok_or_else(|| damaged("a cell has no proper name"))?,
            ("s", number) => style = number.parse().unwrap_or(0),
            ("t", "s") => kind = Some(Kind::Shared),
            ("t", "b") => kind = Some(Kind::Flag),
            ("t", "n") => {}
            ("t", _) => kind = Some(Kind::Text),
            _ => {}
        }
    }
    Ok(kind.unwrap_or(Kind::Number(style)))
}

/// The row and column of a name such as AB12.
fn locate(name: &str) -> Option<(u32, u32)> {
    let (letters, digits) = name.split_at(name.bytes().take_while(u8::is_ascii_alphabetic).count());
    let step = |column: u32, letter: u8| column * 26 + u32::from(letter.to_ascii_uppercase() - b'A') + 1;
    let column = (1..=3).contains(&letters.len()).then(|| letters.bytes().fold(0, step))?;
    Some((digits.parse().ok()?, column))
}

/// A workbook may write any UTF-16 unit as `_x000D_`.
fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains("_x") {
        return text.into();
    }
    let escape = |rest: &str| {
        let digits = rest.strip_prefix("_x")?.get(..5)?.strip_suffix('_')?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    let (mut units, mut rest) = (Vec::new(), text);
    while let Some(at) = rest.find('_') {
        let (unit, length) = escape(&rest[at..]).map_or((b'_'.into(), 1), |unit| (unit, 7));
        units.extend(rest[..at].encode_utf16().chain([unit]));
        rest = &rest[at + length..];
    }
    (String::from_utf16_lossy(&units) + rest).into()
}
