//! Dates and times as people write them.

use std::ops::RangeInclusive;

use chrono::{Month, NaiveDate};
use outgate_model::parsing::DateOrder;

/// Two digits below this are of a year in the 2000s, as in POSIX.
const CENTURY_PIVOT: u32 = 69;

#[derive(Clone, Copy)]
pub(crate) enum Day {
    Known(NaiveDate),
    /// Such as `01/02/2024`.
    YearLast([u32; 3]),
    /// Such as `01/02/24`.
    Short([u32; 3]),
}

#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub day: Day,
    /// Since midnight.
    pub nanos: Option<i64>,
    /// In seconds east of UTC.
    pub offset: Option<i32>,
}

impl Day {
    /// Without an order, only a date that every order reads alike.
    pub fn date(self, order: Option<DateOrder>) -> Option<NaiveDate> {
        let date = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day);
        let full = |year| year + if year < CENTURY_PIVOT { 2000 } else { 1900 };
        match (self, order) {
            (Self::Known(date), _) => Some(date),
            (Self::YearLast([day, month, year]), Some(DateOrder::Dmy))
            | (Self::YearLast([month, day, year]), Some(DateOrder::Mdy)) => date(year, month, day),
            (Self::YearLast([day, month, year]), _) => date(year, month, day).filter(|_| day == month),
            (Self::Short([day, month, year]), Some(DateOrder::Dmy))
            | (Self::Short([month, day, year]), Some(DateOrder::Mdy))
            | (Self::Short([year, month, day]), Some(DateOrder::Ymd)) => date(full(year), month, day),
            (Self::Short(_), None) => None,
        }
    }
}

impl Moment {
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = Cursor(text);
        let day = rest.day()?;
        if rest.0.is_empty() {
            return Some(Self { day, nanos: None, offset: None });
        }
        rest.eat_any(&["T", "t", ", ", " "])?;
        let nanos = Some(rest.clock()?);
        let offset = if rest.0.is_empty() { None } else { Some(rest.offset()?) };
        rest.0.is_empty().then_some(Self { day, nanos, offset })
    }
}

/// The commonest form, `2024-03-25`, by a short way.
#[inline]
pub(crate) fn iso_date(text: &str) -> Option<NaiveDate> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text.as_bytes() else { return None };
    let digits = [y1, y2, y3, y4, m1, m2, d1, d2].map(|byte| u32::from(byte.wrapping_sub(b'0')));
    let number = |digits: &[u32]| digits.iter().fold(0, |value, digit| value * 10 + digit);
    digits.iter().all(|digit| *digit < 10).then_some(())?;
    NaiveDate::from_ymd_opt(number(&digits[..4]) as i32, number(&digits[4..6]), number(&digits[6..]))
}

/// Nanoseconds since midnight.
pub(crate) fn time_of_day(text: &str) -> Option<i64> {
    let mut rest = Cursor(text);
    rest.clock().filter(|_| rest.0.is_empty())
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, start: &str) -> bool {
        self.0.strip_prefix(start).map(|rest| self.0 = rest).is_some()
    }

    fn eat_any(&mut self, starts: &[&'static str]) -> Option<&'static str> {
        starts.iter().copied().find(|start| self.eat(start))
    }

    fn run(&mut self, is_part: impl Fn(&u8) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.bytes().take_while(is_part).count());
        self.0 = rest;
        run
    }

    /// With how many digits it has.
    fn digits(&mut self, lengths: RangeInclusive<usize>) -> Option<(u32, usize)> {
        let digits = Some(self.run(u8::is_ascii_digit)).filter(|digits| lengths.contains(&digits.len()))?;
        Some((digits.bytes().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')), digits.len()))
    }

    fn number(&mut self, lengths: RangeInclusive<usize>) -> Option<u32> {
        Some(self.digits(lengths)?.0)
    }

    fn month_name(&mut self) -> Option<u32> {
        Some(self.run(u8::is_ascii_alphabetic).parse::<Month>().ok()?.number_from_month())
    }

    fn day(&mut self) -> Option<Day> {
        let known = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day).map(Day::Known);
        let starts_with_letter = |text: &str| text.starts_with(|c: char| c.is_ascii_alphabetic());
        if starts_with_letter(self.0) {
            let month = self.month_name()?;
            self.eat_any(&[". ", " "])?;
            let day = self.number(1..=2)?;
            self.eat_any(&[", ", " "])?;
            return known(self.number(4..=4)?, month, day);
        }
        let (first, length) = self.digits(1..=4)?;
        let mark = self.eat_any(&["-", "/", ".", " ", "年"])?;
        if length == 4 {
            // With dots, fewer digits make a version number.
            let lengths = if mark == "." { 2..=2 } else { 1..=2 };
            let month = self.number(lengths.clone()).filter(|_| mark != " ")?;
            self.eat(if mark == "年" { "月" } else { mark }).then_some(())?;
            let day = self.number(lengths)?;
            return known(first, month, day).filter(|_| mark != "年" || self.eat("日"));
        }
        let is_named = starts_with_letter(self.0);
        let second =
            if is_named { self.month_name()? } else { self.number(1..=2).filter(|_| mark != " ")? };
        (length <= 2 && self.eat(mark)).then_some(())?;
        match (self.digits(2..=4)?, is_named) {
            ((year, 4), true) => known(year, second, first),
            ((year, 4), false) => Some(Day::YearLast([first, second, year])),
            ((last, 2), false) => Some(Day::Short([first, second, last])),
            _ => None,
        }
    }

    /// A leap second is refused: a count from 1970 has no place for it.
    fn clock(&mut self) -> Option<i64> {
        let mut hour = self.number(1..=2)?;
        let minute = self.eat(":").then(|| self.number(2..=2))??;
        let (mut second, mut nanos) = (0, 0);
        if self.eat(":") {
            second = self.number(2..=2)?;
            if self.eat_any(&[".", ","]).is_some() {
                let fraction = Some(self.run(u8::is_ascii_digit)).filter(|digits| !digits.is_empty())?;
                let digits = fraction.bytes().chain([b'0'; 9]).map(|digit| i64::from(digit - b'0'));
                digits.clone().skip(9).all(|digit| digit == 0).then_some(())?;
                nanos = digits.take(9).fold(0, |value, digit| value * 10 + digit);
            }
        }
        let mut half = Cursor(self.0.trim_start_matches([' ', '\u{202f}']));
        if let Some(name) = half.eat_any(&["AM", "PM", "am", "pm"]) {
            (1..=12).contains(&hour).then_some(())?;
            hour = hour % 12 + if name.starts_with(['P', 'p']) { 12 } else { 0 };
            *self = half;
        }
        (hour < 24 && minute < 60 && second < 60)
            .then(|| i64::from(hour * 3600 + minute * 60 + second) * 1_000_000_000 + nanos)
    }

    fn offset(&mut self) -> Option<i32> {
        self.eat(" ");
        if self.eat_any(&["Z", "z", "UTC", "GMT"]).is_some() {
            return Some(0);
        }
        let sign = if self.eat_any(&["+", "-"])? == "-" { -1 } else { 1 };
        let (hours, minutes) = match self.digits(2..=4)? {
            (hours, 2) if self.eat(":") => (hours, self.number(2..=2)?),
            (hours, 2) => (hours, 0),
            (both, 4) => (both / 100, both % 100),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then(|| sign * (hours * 3600 + minutes * 60) as i32)
    }
}
