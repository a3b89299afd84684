//! `printf('%5.2f', x)` and `format('{:>5.2f}', x)`. The two differ only in how a directive is written.

use std::iter::Peekable;
use std::str::Chars;

use arrow::array::{Array, ArrayRef, Float64Array, StringViewArray};
use arrow::datatypes::DataType;

use super::columns::{Latest, check_length, doubles, kernel, texts, written};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::text::{abridge, type_name};

/// Of a width or a precision.
const MAX_DIGITS: usize = 1000;

pub(super) const KERNELS: [Kernel; 2] = [
    kernel!("$printf", DataType::Utf8View, |it| fill(it, '%')),
    kernel!("$format", DataType::Utf8View, |it| fill(it, '{')),
];

enum Piece {
    Letter(char),
    Value(Directive),
}

#[derive(Default)]
struct Directive {
    /// From zero. Without it, the next argument is meant.
    argument: Option<usize>,
    filler: Option<char>,
    /// `<`, `>` or `^`.
    alignment: Option<char>,
    /// What a number that is not negative starts with.
    sign: Option<char>,
    has_leading_zeros: bool,
    /// Between thousands.
    mark: Option<char>,
    width: usize,
    precision: Option<usize>,
    kind: Option<char>,
}

type Letters<'a> = Peekable<Chars<'a>>;

fn number(letters: &mut Letters<'_>) -> Option<usize> {
    let digits = std::iter::from_fn(|| letters.next_if(char::is_ascii_digit)?.to_digit(10));
    digits.map(|digit| digit as usize).reduce(|number, digit| number.saturating_mul(10).saturating_add(digit))
}

/// A number and the letter that must follow it, or nothing at all.
fn number_before(letters: &mut Letters<'_>, is_end: impl Fn(&char) -> bool) -> Option<usize> {
    let mut ahead = letters.clone();
    let found = number(&mut ahead).filter(|_| ahead.peek().is_some_and(is_end))?;
    *letters = ahead;
    Some(found)
}

impl Directive {
    fn after_percent(letters: &mut Letters<'_>) -> Option<Self> {
        let mut directive = Self { alignment: Some('>'), ..Self::default() };
        if let Some(position) = number_before(letters, |letter| *letter == '$') {
            directive.argument = Some(position.checked_sub(1)?);
            letters.next();
        }
        directive.read_sizes(letters);
        while letters.next_if(|letter| matches!(letter, 'l' | 'h')).is_some() {}
        directive.kind = Some(letters.next()?);
        Some(directive)
    }

    fn after_brace(letters: &mut Letters<'_>) -> Option<Self> {
        let mut directive = Self { argument: number(letters), ..Self::default() };
        if letters.next_if_eq(&':').is_some() {
            let is_alignment = |letter: &char| matches!(letter, '<' | '>' | '^');
            if letters.clone().nth(1).is_some_and(|letter| is_alignment(&letter)) {
                directive.filler = letters.next_if(|letter| *letter != '}');
            }
            directive.alignment = letters.next_if(is_alignment);
            directive.read_sizes(letters);
            directive.kind = letters.next_if(char::is_ascii_alphabetic);
        }
        letters.next_if_eq(&'}').map(|_| directive)
    }

    fn read_sizes(&mut self, letters: &mut Letters<'_>) {
        while let Some(flag) = letters.next_if(|letter| "-+ 0,_".contains(*letter)) {
            match flag {
                '-' => self.alignment = Some('<'),
                '0' => self.has_leading_zeros = true,
                '+' | ' ' => self.sign = Some(flag),
                _ => self.mark = Some(flag),
            }
        }
        self.width = number(letters).unwrap_or(0);
        self.mark = letters.next_if(|letter| matches!(letter, ',' | '_')).or(self.mark);
        self.precision = letters.next_if_eq(&'.').map(|_| number(letters).unwrap_or(0));
    }

    /// The value without padding. `None` if its type does not fit the directive.
    fn text_of(&self, argument: &Argument, row: usize) -> Option<String> {
        let plain = argument.texts.value(row);
        let integer = || plain.parse::<i128>().ok().filter(|_| argument.data_type.is_integer());
        let double = || Some(argument.doubles.as_ref()?.value(row));
        let in_base = |digits: fn(u128) -> String| {
            integer().map(|value| format!("{}{}", if value < 0 { "-" } else { "" }, digits(value.unsigned_abs())))
        };
        let precision = self.precision.unwrap_or(6);
        let text = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            Some('d' | 'i' | 'u') => integer()?.to_string(),
            Some('x') => in_base(|value| format!("{value:x}"))?,
            Some('o') => in_base(|value| format!("{value:o}"))?,
            Some('b') => in_base(|value| format!("{value:b}"))?,
            Some('c') => char::from_u32(integer()?.try_into().ok()?)?.into(),
            Some('f') => format!("{:.precision$}", double()?),
            Some('e') => scientific(double()?, precision),
            Some('g') => general(double()?, precision),
            None if self.precision.is_some() && argument.doubles.is_some() => general(double()?, precision),
            None if argument.doubles.is_some() && !argument.data_type.is_integer() => shortest(double()?),
            None | Some('s') => plain.chars().take(self.precision.unwrap_or(usize::MAX)).collect(),
            Some(_) => return None,
        };
        Some(if matches!(self.kind, Some('X' | 'E' | 'G')) { text.to_uppercase() } else { text })
    }

    fn write(&self, mut value: String, is_number: bool, text: &mut String) {
        if is_number {
            let sign_bytes = usize::from(value.starts_with('-'));
            if let Some(mark) = self.mark {
                let digits = value[sign_bytes..].bytes().take_while(u8::is_ascii_digit).count();
                (1..digits.div_ceil(3)).for_each(|group| value.insert(sign_bytes + digits - 3 * group, mark));
            }
            if let Some(sign) = self.sign.filter(|_| sign_bytes == 0) {
                value.insert(0, sign);
            }
            if self.has_leading_zeros && self.alignment != Some('<') {
                let zeros = "0".repeat(self.width.saturating_sub(value.len()));
                value.insert_str(usize::from(value.starts_with(['-', '+', ' '])), &zeros);
            }
        }
        let padding = self.width.saturating_sub(value.chars().count());
        let before = match self.alignment.unwrap_or(if is_number { '>' } else { '<' }) {
            '>' => padding,
            '^' => padding / 2,
            _ => 0,
        };
        let filler = self.filler.unwrap_or(' ');
        text.extend(std::iter::repeat_n(filler, before));
        text.push_str(&value);
        text.extend(std::iter::repeat_n(filler, padding - before));
    }
}

/// C writes an exponent with a sign and at least two digits.
fn with_c_exponent(text: String) -> String {
    let parts = text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    parts.map(|(digits, exponent)| format!("{digits}e{exponent:+03}")).unwrap_or(text)
}

fn scientific(value: f64, precision: usize) -> String {
    with_c_exponent(format!("{value:.precision$e}"))
}

/// With so many significant digits, and no zeros at their end.
fn general(value: f64, digits: usize) -> String {
    let decimals = digits.max(1) - 1;
    let text = scientific(value, decimals);
    let Some((significand, exponent)) = text.split_once('e') else { return text };
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    match exponent.parse::<i64>() {
        Ok(power) if (-4..=decimals as i64).contains(&power) => {
            trimmed(&format!("{value:.*}", (decimals as i64 - power) as usize))
        }
        _ => format!("{}e{exponent}", trimmed(significand)),
    }
}

fn shortest(value: f64) -> String {
    with_c_exponent(format!("{value:?}"))
}

/// The `opening` of a directive is `%` or `{`.
fn parse(format: &str, opening: char) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut letters = format.chars().peekable();
    while let Some(letter) = letters.next() {
        let is_doubled =
            (letter == opening || (letter, opening) == ('}', '{')) && letters.next_if_eq(&letter).is_some();
        if letter != opening || is_doubled {
            pieces.push(Piece::Letter(letter));
            continue;
        }
        let directive = if opening == '%' { Directive::after_percent } else { Directive::after_brace }(&mut letters);
        let wrong = || {
            let example = if opening == '%' { "%s or %8.2f" } else { "{} or {:8.2f}" };
            let format = abridge(format, 80);
            Error::invalid(format!("'{format}' has a directive unlike {example}, or wider than {MAX_DIGITS}"))
        };
        let directive =
            directive.filter(|it| it.width.max(it.precision.unwrap_or(0)) <= MAX_DIGITS).ok_or_else(wrong)?;
        pieces.push(Piece::Value(directive));
    }
    Ok(pieces)
}

struct Argument {
    data_type: DataType,
    texts: StringViewArray,
    /// Present for a number.
    doubles: Option<Float64Array>,
}

fn fill(arguments: &[ArrayRef], opening: char) -> Result<ArrayRef> {
    let formats = texts(&arguments[0])?;
    let argument = |values: &ArrayRef| {
        let data_type = values.data_type().clone();
        Ok(Argument {
            texts: texts(values)?,
            doubles: data_type.is_numeric().then(|| doubles(values)).transpose()?,
            data_type,
        })
    };
    let arguments = arguments[1..].iter().map(argument).collect::<Result<Vec<_>>>()?;
    let mut parsed = Latest::NONE;
    written(formats.len(), |row, text| {
        if formats.is_null(row) || arguments.iter().any(|argument| argument.texts.is_null(row)) {
            return Ok(false);
        }
        let mut positions = 0..;
        for piece in parsed.get(formats.value(row), |format| parse(format, opening))? {
            let directive = match piece {
                Piece::Letter(letter) => {
                    text.push(*letter);
                    continue;
                }
                Piece::Value(directive) => directive,
            };
            let argument = directive.argument.or_else(|| positions.next()).and_then(|position| arguments.get(position));
            let argument =
                argument.ok_or_else(|| Error::invalid("the format has more directives than there are values"))?;
            let misfit = || {
                let (kind, found) = (directive.kind.unwrap_or(' '), type_name(&argument.data_type));
                Error::invalid(format!("the format's directive '{kind}' does not take this {found}"))
            };
            let is_number = argument.doubles.is_some() && !matches!(directive.kind, Some('s' | 'c'));
            directive.write(directive.text_of(argument, row).ok_or_else(misfit)?, is_number, text);
            check_length(text)?;
        }
        Ok(true)
    })
}
