//! Which types hold every value of a column exactly.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::Datelike;
use outgate_model::parsing::DateOrder;

use super::settings::{NUMERIC, instant};
use crate::text::moment::{Day, Moment, iso_date, time_of_day};
use crate::text::number::{float, plain};
use crate::text::parse::{BIGNUMERIC, Spelling};

/// A set of the constants below.
type Set = u16;

const WHOLE: Set = 1;
const FITS_INTEGER: Set = 1 << 1;
const FITS_FLOAT: Set = 1 << 2;
const FITS_NUMERIC: Set = 1 << 3;
const FITS_BIGNUMERIC: Set = 1 << 4;
const ANY_NUMBER: Set = (1 << 5) - 1;
/// The same five follow, for a column that is read with a decimal comma.
const WITH_COMMA: u32 = 5;
const NUMBERS: Set = ANY_NUMBER | ANY_NUMBER << WITH_COMMA;
const BOOLEAN: Set = 1 << 10;
const TIME: Set = 1 << 11;
const DAY_FIRST: Set = 1 << 12;
const MONTH_FIRST: Set = 1 << 13;
const DATES: Set = DAY_FIRST | MONTH_FIRST;
const ALL: Set = NUMBERS | BOOLEAN | TIME | DATES;

const HAS_VALUE: Set = 1;
const HAS_DIGITS: Set = 1 << 1;
const HAS_POINT: Set = 1 << 2;
const HAS_COMMA: Set = 1 << 3;
const HAS_CLOCK: Set = 1 << 4;
const HAS_OFFSET: Set = 1 << 5;
const LACKS_OFFSET: Set = 1 << 6;
const HAS_NANOS: Set = 1 << 7;
const HAS_FAR_YEAR: Set = 1 << 8;
const NEEDS_ORDER: Set = 1 << 9;

/// Those that a timestamp in nanoseconds can be in.
pub(super) const NEAR_YEARS: std::ops::RangeInclusive<i32> = 1678..=2261;
/// A float holds any number of this many digits.
pub(super) const SAFE_DIGITS: usize = 15;
/// No float needs more to be told from the others.
const FLOAT_DIGITS: usize = 17;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Facts {
    /// What every value is.
    fits: Set,
    /// What some value has.
    seen: Set,
}

/// What a column shows of a way of writing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence<T> {
    None,
    /// It reads well in this way alone.
    Proves(T),
    /// It reads well in either, with other values.
    Ambiguous,
}

impl Default for Facts {
    fn default() -> Self {
        Self { fits: ALL, seen: 0 }
    }
}

/// For plain digits. Unless it is known to be a number, what could be a code is none: `007`, `+49`, `1E5`.
#[inline]
fn number_fits(text: &str, is_known: bool) -> Set {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let digits = |from: usize| unsigned[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = digits(0);
    if whole > 1 && unsigned[0] == b'0' {
        return 0;
    }
    let fraction = if unsigned.get(whole) == Some(&b'.') { digits(whole + 1) } else { 0 };
    let exact = |whole: usize, fraction: usize| {
        (Set::from(whole <= 29 && fraction <= 9) * FITS_NUMERIC)
            | (Set::from(whole <= 38 && fraction <= 38) * FITS_BIGNUMERIC)
    };
    let as_float = || Set::from(whole + fraction <= SAFE_DIGITS || is_a_float(text)) * FITS_FLOAT;
    match &unsigned[whole + fraction + usize::from(fraction > 0)..] {
        _ if whole + fraction == 0 => 0,
        [] if fraction == 0 => {
            let as_integer = Set::from(whole < 19 || text.parse::<i64>().is_ok()) * FITS_INTEGER;
            WHOLE | as_integer | as_float() | exact(whole, 0)
        }
        [] => as_float() | exact(whole, fraction),
        [b'e' | b'E', exponent @ ..] if is_known || fraction > 0 || matches!(exponent, [b'+' | b'-', ..]) => {
            Set::from(is_a_float(text)) * FITS_FLOAT
        }
        _ => 0,
    }
}

/// Whether the nearest float, written with as many digits, gives the same ones.
fn is_a_float(text: &str) -> bool {
    let digits_of = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let Some(value) = float::<f64>(text) else { return false };
    let digits = digits_of(text);
    let is_printed_so = |printed: String| digits_of(&printed) == digits;
    digits.len() <= FLOAT_DIGITS
        && (is_printed_so(format!("{value:e}"))
            || is_printed_so(format!("{value:.*e}", digits.len().saturating_sub(1))))
}

/// For text with marks in it. Digits in groups may also be a telephone number or an IP address.
fn marked_number_fits(text: &str, separator: char) -> Set {
    let is_address = text.parse::<std::net::Ipv4Addr>().is_ok();
    if is_address || (text.contains(' ') && !text.contains(separator)) {
        return 0;
    }
    plain(text, separator).map_or(0, |plain| number_fits(&plain, false))
}

impl Facts {
    pub fn has_value(self) -> bool {
        self.seen & HAS_VALUE != 0
    }

    pub fn is_only_text(self) -> bool {
        self.fits == 0
    }

    /// Whether it has values, and they are all of some type other than text.
    pub fn is_typed(self) -> bool {
        self.has_value() && !self.is_only_text() && (self.fits & !NUMBERS != 0 || self.seen & HAS_DIGITS != 0)
    }

    /// Whether no more cells can change them, given the type of which all those are [ordinary](super::ordinary).
    pub fn is_settled(self, ordinary: Option<&DataType>) -> bool {
        let (fits, seen) = match ordinary {
            Some(DataType::Int64) => (NUMBERS, HAS_DIGITS),
            Some(DataType::Float64) => (FITS_FLOAT | FITS_NUMERIC | FITS_BIGNUMERIC, HAS_DIGITS | HAS_POINT),
            Some(DataType::Date32) => (DATES, LACKS_OFFSET),
            _ => return false,
        };
        !self.is_only_text() && self.fits & !fits == 0 && self.seen & seen == seen
    }

    pub fn merge(&mut self, other: Self) {
        (self.fits, self.seen) = (self.fits & other.fits, self.seen | other.seen);
    }

    fn add(&mut self, fits: Set, seen: Set) {
        self.merge(Self { fits, seen: seen | HAS_VALUE });
    }

    pub fn add_text(&mut self) {
        self.add(0, 0);
    }

    pub fn add_boolean(&mut self) {
        self.add(BOOLEAN, 0);
    }

    pub fn add_json_number(&mut self, text: &str) {
        let fits = number_fits(text, true);
        self.add(fits | fits << WITH_COMMA, HAS_DIGITS);
    }

    /// A cell of CSV, which may be anything.
    #[inline]
    pub fn add_cell(&mut self, text: &str, order: Option<DateOrder>) {
        if self.fits & NUMBERS != 0 && self.add_number(text) {
            return;
        }
        if self.fits & BOOLEAN != 0 && ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return self.add_boolean();
        }
        self.add_string(text, order);
    }

    #[inline]
    fn add_number(&mut self, text: &str) -> bool {
        let plainly = number_fits(text, false);
        if plainly & WHOLE != 0 {
            self.add(plainly | plainly << WITH_COMMA, HAS_DIGITS);
            return true;
        }
        if plainly != 0 && self.fits >> WITH_COMMA & ANY_NUMBER == 0 {
            self.add(plainly, HAS_DIGITS | HAS_POINT);
            return true;
        }
        if ["nan", "inf", "-inf", "infinity", "-infinity"].iter().any(|word| text.eq_ignore_ascii_case(word))
        {
            self.add(FITS_FLOAT | FITS_FLOAT << WITH_COMMA, 0);
            return true;
        }
        let fits = plainly | marked_number_fits(text, '.') | marked_number_fits(text, ',') << WITH_COMMA;
        if fits != 0 {
            let marks =
                (Set::from(text.contains('.')) * HAS_POINT) | (Set::from(text.contains(',')) * HAS_COMMA);
            self.add(fits, HAS_DIGITS | marks);
        }
        fits != 0
    }

    /// Text that is no number, but may be a date or a time. `order` is the one that was set.
    pub fn add_string(&mut self, text: &str, order: Option<DateOrder>) {
        if iso_date(text).is_some_and(|date| NEAR_YEARS.contains(&date.year())) {
            return self.add(DATES, LACKS_OFFSET);
        }
        if self.fits & DATES != 0
            && let Some(moment) = Moment::parse(text)
        {
            return self.add_moment(moment, order);
        }
        // `12:30` may be minutes and seconds, or a score.
        let is_clock = self.fits & TIME != 0 && text.len() > "12:30".len();
        match is_clock.then(|| time_of_day(text)).flatten() {
            Some(nanos) => self.add(TIME, Set::from(nanos % 1000 != 0) * HAS_NANOS),
            None => self.add_text(),
        }
    }

    fn add_moment(&mut self, Moment { day, nanos, offset }: Moment, order: Option<DateOrder>) {
        if order.is_none() && matches!(day, Day::Short(_)) {
            return self.add_text();
        }
        let [day_first, month_first] =
            [DateOrder::Dmy, DateOrder::Mdy].map(|tried| day.date(order.or(Some(tried))));
        let year = day_first.or(month_first).map_or(0, |date| date.year());
        let seen = [
            (day_first != month_first, NEEDS_ORDER),
            (nanos.is_some(), HAS_CLOCK),
            (offset.is_some(), HAS_OFFSET),
            (offset.is_none(), LACKS_OFFSET),
            (nanos.is_some_and(|nanos| nanos % 1000 != 0), HAS_NANOS),
            (!NEAR_YEARS.contains(&year), HAS_FAR_YEAR),
        ];
        let fits =
            (Set::from(day_first.is_some()) * DAY_FIRST) | (Set::from(month_first.is_some()) * MONTH_FIRST);
        self.add(fits, seen.iter().fold(0, |all, (has, flag)| all | (Set::from(*has) * flag)));
    }

    pub fn has_comma(self) -> bool {
        self.seen & HAS_COMMA != 0
    }

    /// Points between thousands prove nothing: they may be those of a code.
    pub fn of_decimal_separator(self) -> Evidence<char> {
        match (self.fits & ANY_NUMBER != 0, self.fits >> WITH_COMMA & ANY_NUMBER != 0) {
            _ if self.seen & (HAS_POINT | HAS_COMMA) == 0 => Evidence::None,
            (true, true) => Evidence::Ambiguous,
            (true, false) => Evidence::Proves('.'),
            (false, true) if self.has_comma() => Evidence::Proves(','),
            _ => Evidence::None,
        }
    }

    pub fn of_date_order(self) -> Evidence<DateOrder> {
        match self.fits & DATES {
            _ if self.seen & NEEDS_ORDER == 0 => Evidence::None,
            DATES => Evidence::Ambiguous,
            DAY_FIRST => Evidence::Proves(DateOrder::Dmy),
            MONTH_FIRST => Evidence::Proves(DateOrder::Mdy),
            _ => Evidence::None,
        }
    }

    fn numbers(self, spelling: &Spelling) -> Set {
        let shift = if spelling.decimal_separator == Some(',') { WITH_COMMA } else { 0 };
        self.fits >> shift & ANY_NUMBER
    }

    /// Whether the type holds every value, as it is read with this spelling.
    pub fn fits(self, data_type: &DataType, spelling: &Spelling) -> bool {
        let lacks = |flags: Set| self.seen & flags == 0;
        let has_dates = match spelling.date_order {
            Some(DateOrder::Mdy) => self.fits & MONTH_FIRST != 0,
            Some(_) => self.fits & DAY_FIRST != 0,
            None => self.fits & DATES != 0 && lacks(NEEDS_ORDER),
        };
        let holds = |unit: &TimeUnit| match unit {
            TimeUnit::Nanosecond => lacks(HAS_FAR_YEAR),
            TimeUnit::Microsecond => lacks(HAS_NANOS),
            _ => false,
        };
        match data_type {
            _ if !self.has_value() => true,
            DataType::Utf8 => true,
            DataType::Boolean => self.fits & BOOLEAN != 0,
            DataType::Int64 => self.numbers(spelling) & FITS_INTEGER != 0,
            DataType::Float64 => self.numbers(spelling) & FITS_FLOAT != 0,
            &NUMERIC => self.numbers(spelling) & FITS_NUMERIC != 0,
            &BIGNUMERIC => self.numbers(spelling) & FITS_BIGNUMERIC != 0,
            DataType::Date32 => has_dates && lacks(HAS_CLOCK),
            DataType::Timestamp(unit, None) => has_dates && holds(unit) && lacks(HAS_OFFSET),
            DataType::Timestamp(unit, _) => {
                has_dates && holds(unit) && (lacks(LACKS_OFFSET) || spelling.zone.is_some())
            }
            DataType::Time64(unit) => self.fits & TIME != 0 && holds(unit),
            _ => false,
        }
    }

    /// The narrowest type that fits. Whole numbers are never made floats.
    pub fn data_type(self, spelling: &Spelling) -> DataType {
        use TimeUnit::{Microsecond, Nanosecond};
        if !self.is_typed() {
            return DataType::Utf8;
        }
        let floats = (self.numbers(spelling) & WHOLE == 0).then_some(DataType::Float64);
        let local = |unit| spelling.zone.is_none().then_some(DataType::Timestamp(unit, None));
        let candidates = [
            Some(DataType::Boolean),
            Some(DataType::Int64),
            floats,
            Some(NUMERIC),
            Some(BIGNUMERIC),
            Some(DataType::Date32),
            local(Microsecond),
            local(Nanosecond),
            Some(instant(Microsecond)),
            Some(instant(Nanosecond)),
            Some(DataType::Time64(Microsecond)),
            Some(DataType::Time64(Nanosecond)),
        ];
        candidates
            .into_iter()
            .flatten()
            .find(|candidate| self.fits(candidate, spelling))
            .unwrap_or(DataType::Utf8)
    }
}
