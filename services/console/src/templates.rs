//! The templates, and the filters that spell values for people. Every `.html` template escapes what it prints.

use include_dir::{Dir, include_dir};
use minijinja::{Environment, Error, UndefinedBehavior, Value, escape_formatter};
use outgate_model::DateTime;
use sha2::{Digest, Sha256};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

pub(crate) fn load() -> Result<Environment<'static>, Error> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Chainable);
    templates.set_formatter(|out, state, value| {
        escape_formatter(out, state, if value.is_none() { &Value::UNDEFINED } else { value })
    });
    templates.add_filter("stamp", |text: &str| time(text).format("%Y-%m-%d %H:%M:%S").to_string());
    templates.add_filter("millis", |text: &str| time(text).timestamp_millis());
    templates.add_filter("bytes", |count: u64| indicatif::HumanBytes(count).to_string());
    templates.add_filter("number", |count: u64| indicatif::HumanCount(count).to_string());
    // Unlike the engine's own `tojson`, what it gives is still escaped.
    templates.add_filter("json", |value: &Value, is_long: Option<bool>| {
        let text = if is_long == Some(true) {
            serde_json::to_string_pretty(value)
        } else {
            serde_json::to_string(value)
        };
        text.unwrap_or_default()
    });
    templates.add_filter("span", span);
    templates.add_filter("words", words);
    templates.add_function("now", || chrono::Utc::now().to_rfc3339());
    let assets = Sha256::digest(crate::ASSETS.map(|(.., text)| text).concat());
    templates.add_global("assets", hex::encode(&assets[..6]));
    add_all(&mut templates, &TEMPLATES)?;
    Ok(templates)
}

fn add_all(templates: &mut Environment<'static>, folder: &'static Dir<'static>) -> Result<(), Error> {
    for file in folder.files() {
        templates.add_template(
            file.path().to_str().unwrap_or_default(),
            file.contents_utf8().unwrap_or_default(),
        )?;
    }
    folder.dirs().try_for_each(|inner| add_all(templates, inner))
}

fn time(text: &str) -> DateTime {
    text.parse().unwrap_or_default()
}

fn span(millis: i64) -> String {
    match millis.max(0) {
        short @ ..1000 => format!("{short} ms"),
        1000..60_000 => format!("{:.1} s", millis as f64 / 1000.0),
        60_000..3_600_000 => format!("{} min {} s", millis / 60_000, millis / 1000 % 60),
        _ => format!("{} h {} min", millis / 3_600_000, millis / 60_000 % 60),
    }
}

/// "Full append" for `FULL_APPEND`, and "Create table" for `createTable`.
fn words(name: &str) -> String {
    let (mut words, mut last) = (String::new(), ' ');
    for letter in name.rsplit(':').next().unwrap_or_default().chars() {
        if letter.is_uppercase() && last.is_lowercase() {
            words.push(' ');
        }
        words.push(match letter {
            '_' | '-' => ' ',
            _ if words.is_empty() => letter.to_ascii_uppercase(),
            _ => letter.to_ascii_lowercase(),
        });
        last = letter;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_template_turns_escaping_off() {
        for (name, template) in load().unwrap().templates() {
            let source = template.source().replace(' ', "");
            assert!(
                name.ends_with(".html") && !source.contains("|safe") && !source.contains("autoescape"),
                "{name}"
            );
        }
    }

    #[test]
    fn names_become_words() {
        let names = ["FULL_APPEND", "createTable", "enrollment:information-security-officer"];
        assert_eq!(names.map(words), ["Full append", "Create table", "Information security officer"]);
    }
}
