//! From a survey to the columns' types, and the way in which values are written.

use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;
use outgate_model::parsing::DateOrder;

use super::facts::{Evidence, Facts};
use super::survey::{Node, Shape, Spot, Survey};
use crate::text::parse::Spelling;
use crate::types::{JSON, check_fields, extension, with_extension};
use crate::{LakeError, Result};

/// A note names no more columns than this.
const NAMED_COLUMNS: usize = 10;

pub(super) struct Plan {
    pub fields: Fields,
    pub spelling: Spelling,
    /// They name columns and lines, and never a value.
    pub notes: Vec<String>,
}

/// Types that columns have already.
#[derive(Clone, Default)]
pub(super) struct Known {
    pub fields: Fields,
    /// Whether they hold even for values that do not fit, which are then errors.
    pub are_binding: bool,
}

/// A column or field that holds plain values.
struct Leaf<'a> {
    path: String,
    node: &'a Node,
    known: Option<&'a DataType>,
}

fn find<'f>(fields: &'f Fields, position: usize, name: &str) -> Option<&'f Field> {
    let likely = fields.get(position).filter(|field| field.name() == name);
    likely.or_else(|| Some(fields.find(name)?.1)).map(AsRef::as_ref)
}

/// Also gathers the paths that `known` lacks.
fn gather<'a>(
    path: String,
    node: &'a Node,
    known: Option<&'a Field>,
    into: &mut (Vec<Leaf<'a>>, Vec<String>),
) {
    match (&node.shape, known.map(Field::data_type)) {
        (Shape::Scalar, known) => into.0.push(Leaf { path, node, known }),
        (Shape::List(item), Some(DataType::List(known))) => gather(path, item, Some(known), into),
        (Shape::List(item), None) => gather(path, item, None, into),
        (Shape::Record(members), Some(DataType::Struct(known))) => {
            gather_all(&format!("{path}."), members, known, into)
        }
        (Shape::Record(members), None) => gather_all(&format!("{path}."), members, &NO_FIELDS, into),
        _ => {}
    }
}

static NO_FIELDS: std::sync::LazyLock<Fields> = std::sync::LazyLock::new(Fields::empty);

fn gather_all<'a>(
    above: &str,
    members: &'a IndexMap<String, Node>,
    known: &'a Fields,
    into: &mut (Vec<Leaf<'a>>, Vec<String>),
) {
    for (position, (name, node)) in members.iter().enumerate() {
        let (path, field) = (format!("{above}{name}"), find(known, position, name));
        into.1.extend((field.is_none() && !known.is_empty()).then(|| path.clone()));
        gather(path, node, field, into);
    }
}

fn listed<S: AsRef<str>>(names: &[S]) -> String {
    let shown: Vec<_> = names.iter().take(NAMED_COLUMNS).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn unclear(leaf: &Leaf, problem: &str) -> LakeError {
    let place =
        leaf.node.first.as_ref().map_or_else(String::new, |spot| format!("In the file `{}`", spot.file));
    LakeError::Value { place, column: leaf.path.clone(), problem: problem.to_owned(), detail: None }
}

fn decimal_separator(leaves: &[&Leaf], has_semicolons: bool) -> Result<char> {
    let with =
        |wanted| leaves.iter().copied().filter(move |leaf| leaf.node.facts.of_decimal_separator() == wanted);
    let (point, comma) = (with(Evidence::Proves('.')).next(), with(Evidence::Proves(',')).next());
    let is_settled = point.is_some() != comma.is_some();
    let is_in_doubt = |leaf: &&Leaf| has_semicolons || comma.is_some() || leaf.node.facts.has_comma();
    if let Some(leaf) = with(Evidence::Ambiguous).find(is_in_doubt).filter(|_| !is_settled) {
        let problem = "its numbers are written like 1,234 or 1.234, which may be about one or about a thousand. Set \
                       `decimalSeparator`";
        return Err(unclear(leaf, problem));
    }
    Ok(if comma.is_some() && (point.is_none() || has_semicolons) { ',' } else { '.' })
}

fn date_order(leaves: &[&Leaf]) -> Result<Option<DateOrder>> {
    let with = |wanted| leaves.iter().copied().find(|leaf| leaf.node.facts.of_date_order() == wanted);
    match (
        with(Evidence::Proves(DateOrder::Dmy)),
        with(Evidence::Proves(DateOrder::Mdy)),
        with(Evidence::Ambiguous),
    ) {
        (Some(leaf), Some(other), _) => Err(unclear(
            leaf,
            &format!(
                "its dates have the day first, and those of `{}` the month. Set `dateOrder`",
                other.path
            ),
        )),
        (Some(_), None, _) => Ok(Some(DateOrder::Dmy)),
        (None, Some(_), _) => Ok(Some(DateOrder::Mdy)),
        (None, None, Some(leaf)) => Err(unclear(
            leaf,
            "its dates are written like 01/02/2024, which may be in January or February. Set `dateOrder`",
        )),
        (None, None, None) => Ok(None),
    }
}

/// Whether reading the values as this field loses none.
pub(super) fn fits(node: &Node, field: &Field, spelling: &Spelling) -> bool {
    match (&node.shape, field.data_type()) {
        _ if node.is_empty() || extension(field) == Some(JSON) => true,
        (Shape::Scalar, data_type) => node.facts.fits(data_type, spelling),
        (Shape::List(item), DataType::List(field)) => fits(item, field, spelling),
        (Shape::Record(members), DataType::Struct(fields)) => misfit(members, fields, spelling).is_none(),
        (_, data_type) => *data_type == DataType::Utf8,
    }
}

/// The first member that the fields lack, or cannot hold.
pub(super) fn misfit<'m>(
    members: &'m IndexMap<String, Node>,
    fields: &Fields,
    spelling: &Spelling,
) -> Option<&'m str> {
    let is_held = |(position, (name, node)): &(usize, (&String, &Node))| {
        find(fields, *position, name).map_or(node.is_empty(), |field| fits(node, field, spelling))
    };
    members.iter().enumerate().find(|member| !is_held(member)).map(|(_, (name, _))| name.as_str())
}

fn detect(name: &str, node: &Node, known: Option<&Field>, spelling: &Spelling) -> Field {
    let is_kept =
        |field: &&Field| !field.data_type().is_null() && !matches!(field.data_type(), DataType::Struct(_));
    if let Some(field) =
        known.filter(|field| (is_kept(field) || node.is_empty()) && fits(node, field, spelling))
    {
        return field.clone().with_nullable(true);
    }
    let data_type = match (&node.shape, known.map(Field::data_type)) {
        (Shape::Scalar, _) => node.facts.data_type(spelling),
        (Shape::List(item), known) => {
            let known = if let Some(DataType::List(item)) = known { Some(item.as_ref()) } else { None };
            DataType::List(detect(Field::LIST_FIELD_DEFAULT_NAME, item, known, spelling).into())
        }
        (Shape::Record(members), known) if !members.is_empty() => {
            let fields =
                if let Some(DataType::Struct(fields)) = known { fields.clone() } else { Fields::empty() };
            DataType::Struct(detect_all(members, &Known { fields, are_binding: false }, spelling))
        }
        (Shape::Record(_), Some(known @ DataType::Struct(_))) => known.clone(),
        _ => return with_extension(Field::new(name, DataType::Utf8, true), JSON),
    };
    Field::new(name, data_type, true)
}

fn detect_all(members: &IndexMap<String, Node>, known: &Known, spelling: &Spelling) -> Fields {
    let field =
        |(position, (name, node)): (usize, (&String, &Node))| match find(&known.fields, position, name) {
            Some(field) if known.are_binding => field.clone().with_nullable(true),
            field => detect(name, node, field, spelling),
        };
    members.iter().enumerate().map(field).collect()
}

impl Plan {
    /// `set` has what the settings say.
    pub fn new(survey: &Survey, given: Option<&Fields>, known: &Known, set: Spelling) -> Result<Self> {
        let mut gathered = (vec![], vec![]);
        gather_all("", &survey.columns, given.unwrap_or(&known.fields), &mut gathered);
        let (mut leaves, unknown) = gathered;
        leaves.retain(|leaf| given.is_none() || leaf.known.is_some());
        let that_may_be = |is_kind: fn(&DataType) -> bool| -> Vec<_> {
            leaves
                .iter()
                .filter(|leaf| leaf.known.is_none_or(|known| is_kind(known) || known.is_null()))
                .collect()
        };
        let (numbers, dates) = (that_may_be(DataType::is_numeric), that_may_be(DataType::is_temporal));
        let separator =
            set.decimal_separator.map_or_else(|| decimal_separator(&numbers, survey.has_semicolons), Ok)?;
        let order = set.date_order.map_or_else(|| date_order(&dates), |order| Ok(Some(order)))?;
        let spelling = Spelling { decimal_separator: Some(separator), date_order: order, ..set };
        let fields = given.cloned().unwrap_or_else(|| detect_all(&survey.columns, known, &spelling));
        check_fields(&fields).map_err(LakeError::Schema)?;

        let mut plan = Self { fields, spelling, notes: vec![] };
        if given.is_some() {
            plan.note_matches(survey, &unknown)?;
        }
        plan.note_spelling(&set, &numbers);
        plan.note_columns(survey, given.is_some());
        Ok(plan)
    }

    fn note_matches(&mut self, survey: &Survey, unknown: &[String]) -> Result<()> {
        let names = self.fields.iter().map(|field| field.name());
        let absent: Vec<_> = names.filter(|name| !survey.columns.contains_key(*name)).collect();
        if absent.len() == self.fields.len() && survey.row_count > 0 {
            return Err(LakeError::Settings(
                "the files have none of the columns of `schema`. Spell them alike".into(),
            ));
        }
        if !absent.is_empty() && survey.row_count > 0 {
            self.notes.push(format!("No file has {} of `schema`, so that is null.", listed(&absent)));
        }
        if !unknown.is_empty() {
            self.notes.push(format!("`schema` does not have {}, so that is left out.", listed(unknown)));
        }
        Ok(())
    }

    fn note_spelling(&mut self, set: &Spelling, numbers: &[&Leaf]) {
        let is_read = |facts: Facts| facts.has_comma() && facts.data_type(&self.spelling).is_numeric();
        let with_commas: Vec<_> =
            numbers.iter().filter(|leaf| is_read(leaf.node.facts)).map(|leaf| &leaf.path).collect();
        if set.decimal_separator.is_none() && !with_commas.is_empty() {
            let role = if self.spelling.decimal_separator == Some(',') {
                "the decimal separator"
            } else {
                "marking thousands"
            };
            self.notes.push(format!("A comma is read as {role} in {}.", listed(&with_commas)));
        }
        match self.spelling.date_order.filter(|_| set.date_order.is_none()) {
            Some(DateOrder::Dmy) => {
                self.notes.push("Dates are read with the day first, as some can only be.".into())
            }
            Some(_) => self.notes.push("Dates are read with the month first, as some can only be.".into()),
            None => {}
        }
    }

    fn note_columns(&mut self, survey: &Survey, is_given: bool) {
        let (mut nulls, mut words, mut spoiled) = (vec![], vec![], vec![]);
        for (field, node) in
            self.fields.iter().filter_map(|field| Some((field, survey.columns.get(field.name())?)))
        {
            let (name, is_text) =
                (field.name(), matches!(field.data_type(), DataType::Utf8 | DataType::Binary));
            if node.has_null_word {
                if is_text { &mut words } else { &mut nulls }.push(name);
            }
            match &node.spoiled {
                _ if !is_text || is_given => {}
                Some(Spot { file, line }) => spoiled.push(format!("`{name}` is text because of line {line} of `{file}`.")),
                None if node.facts.is_typed() && node.facts.data_type(&self.spelling) == DataType::Utf8 => spoiled.push(
                    format!("`{name}` is text, as its values are not all written alike. `decimalSeparator`, `dateOrder` or `timeZone` may type it."),
                ),
                None => {}
            }
        }
        self.notes.extend(spoiled.into_iter().take(NAMED_COLUMNS));
        if !nulls.is_empty() {
            self.notes.push(format!("A word such as NA or NULL is read as null in {}.", listed(&nulls)));
        }
        if !words.is_empty() {
            self.notes.push(format!(
                "A word such as NA or NULL stays text in {}. Set `nullMarker` if it is null.",
                listed(&words)
            ));
        }
        if survey.blank_count > 0 {
            self.notes.push(format!("Rows with no value at all are left out: {}.", survey.blank_count));
        }
    }
}
