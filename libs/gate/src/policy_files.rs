//! Reads the Casbin models and rules. They are checked here, line by line, because Casbin skips or misreads
//! what it does not understand, and names no line.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use casbin::{CoreApi, DefaultModel, Enforcer, MemoryAdapter, MgmtApi};
use futures::executor::block_on;
use outgate_model::people::Role;
use sha2::{Digest, Sha256};

use crate::Action;

const CONNECTION_TYPES: [&str; 10] =
    ["directory", "s3", "gcs", "sftp", "sqlite", "postgres", "mysql", "bigquery", "kafka", "api"];

/// Each section of a model, and the key of its one entry.
const SECTIONS: [(&str, &str); 5] = [
    ("[request_definition]", "r"),
    ("[policy_definition]", "p"),
    ("[role_definition]", "g"),
    ("[policy_effect]", "e"),
    ("[matchers]", "m"),
];

#[derive(Debug, thiserror::Error)]
#[error("The policy file {file} cannot be used: {cause}. Correct it, or remove it to use the built-in one.")]
pub struct PolicyError {
    file: String,
    cause: String,
}

pub(crate) struct PolicyFile {
    name: &'static str,
    text: String,
    built_in: &'static str,
}

pub(crate) struct PolicyFiles {
    pub role_model: PolicyFile,
    pub role_rules: PolicyFile,
    pub gate_model: PolicyFile,
    pub gate_rules: PolicyFile,
    pub examples: PolicyFile,
}

impl PolicyFiles {
    pub fn read(directory: Option<&Path>) -> Result<Self, PolicyError> {
        let mut files = [
            ("roles.conf", include_str!("../../../policies/roles.conf")),
            ("roles.csv", include_str!("../../../policies/roles.csv")),
            ("gate.conf", include_str!("../../../policies/gate.conf")),
            ("gate.csv", include_str!("../../../policies/gate.csv")),
            // The built-in examples are of the built-in rules.
            (
                "examples.csv",
                if directory.is_some() { "" } else { include_str!("../../../policies/examples.csv") },
            ),
        ]
        .map(|(name, built_in)| PolicyFile { name, text: built_in.to_owned(), built_in });
        if let Some(directory) = directory {
            let broken = |path: &Path, cause: String| PolicyError { file: path.display().to_string(), cause };
            let unlisted = |error: std::io::Error| broken(directory, error.to_string());
            for entry in directory.read_dir().map_err(unlisted)? {
                let path = entry.map_err(unlisted)?.path();
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if let Some(file) = files.iter_mut().find(|file| file.name == name) {
                    file.text = std::fs::read_to_string(&path).map_err(|error| file.broken(error))?;
                } else if [".csv", ".conf"].iter().any(|ending| name.to_lowercase().ends_with(ending)) {
                    // Deny rules in a misnamed file would otherwise be ignored in silence.
                    let names = files.each_ref().map(|file| file.name).join(", ");
                    return Err(broken(&path, format!("the files are named {names}")));
                }
            }
        }
        let [role_model, role_rules, gate_model, gate_rules, examples] = files;
        Ok(Self { role_model, role_rules, gate_model, gate_rules, examples })
    }

    /// Of what decides, which the examples do not.
    pub fn hash(&self) -> String {
        let deciding = [&self.role_model, &self.role_rules, &self.gate_model, &self.gate_rules];
        hex::encode(Sha256::digest(deciding.map(|file| file.text.as_str()).join("\0")))
    }
}

/// With their numbers, and without blank lines and comments. A lone carriage return ends a line too, or else one
/// comment could hide all the rules.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).map(str::trim);
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// The line and the value of a model's entry, without white space.
fn entry(text: &str, key: &str) -> Option<(usize, String)> {
    lines(text).find_map(|(number, line)| {
        let (_, value) = line.split_once('=').filter(|(name, _)| name.trim() == key)?;
        Some((number, value.split('#').next()?.split_whitespace().collect()))
    })
}

impl PolicyFile {
    fn broken(&self, cause: impl ToString) -> PolicyError {
        PolicyError { file: self.name.to_owned(), cause: cause.to_string() }
    }

    pub fn broken_at(&self, line: usize, cause: impl ToString) -> PolicyError {
        self.broken(format!("line {line}: {}", cause.to_string()))
    }

    /// The fields of each line.
    pub fn rows(&self) -> Result<Vec<(usize, Vec<String>)>, PolicyError> {
        let row = |(number, line): (usize, &str)| {
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .trim(csv::Trim::All)
                .from_reader(line.as_bytes());
            let record =
                reader.records().next().transpose().map_err(|error| self.broken_at(number, error))?;
            Ok((number, record.iter().flatten().map(str::to_owned).collect()))
        };
        lines(&self.text).map(row).collect()
    }

    /// For a model: runs `work`, whose failure is then the matcher's.
    pub fn evaluate<T, E: ToString>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, PolicyError> {
        let line = entry(&self.text, "m").map_or(1, |(line, _)| line);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        outcome
            .map_err(|_| self.broken_at(line, "Casbin cannot evaluate it"))?
            .map_err(|it| self.broken_at(line, it))
    }

    /// The gate relies on the effect, and on how many fields a request and a rule have.
    fn check_model(&self) -> Result<(), PolicyError> {
        let (mut key, mut continues) = (None, false);
        for (number, line) in lines(&self.text) {
            let name = line.split_once('=').map(|(name, _)| name.trim());
            if let Some((_, own)) = SECTIONS.iter().find(|(heading, _)| *heading == line) {
                key = Some(*own);
            } else if !continues && (name.is_none() || name != key.take()) {
                let cause = "a line is a section such as [matchers], or its one entry, such as `m = …`";
                return Err(self.broken_at(number, cause));
            }
            continues = line.ends_with('\\');
        }
        let fields = |list: &str| list.split(',').count();
        for (heading, key) in SECTIONS {
            match (entry(&self.text, key), entry(self.built_in, key)) {
                (None, Some(_)) if key != "g" => {
                    return Err(self.broken(format!("it has no {heading} with an entry `{key}`")));
                }
                (Some((line, own)), Some((_, wanted))) if key == "e" && own != wanted => {
                    return Err(
                        self.broken_at(line, format!("its {heading} must be that of the built-in model"))
                    );
                }
                (Some((line, own)), Some((_, wanted))) if key != "m" && fields(&own) != fields(&wanted) => {
                    return Err(self.broken_at(line, format!("its {heading} must have the fields {wanted}")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// For a model.
    pub fn enforcer(
        &self,
        rules: &PolicyFile,
        check: fn(&[&str]) -> Result<(), String>,
    ) -> Result<Enforcer, PolicyError> {
        self.check_model()?;
        let text = lines(&self.text).map(|(_, line)| line).collect::<Vec<_>>().join("\n");
        let model = self.evaluate(|| block_on(DefaultModel::from_str(&text)))?;
        let mut enforcer = self.evaluate(|| block_on(Enforcer::new(model, MemoryAdapter::default())))?;
        for (line, mut fields) in rules.rows()? {
            check(&fields.iter().map(String::as_str).collect::<Vec<_>>())
                .map_err(|it| rules.broken_at(line, it))?;
            let added = match fields.remove(0).as_str() {
                "g" => block_on(enforcer.add_grouping_policy(fields)),
                _ => block_on(enforcer.add_policy(fields)),
            };
            added.map_err(|error| rules.broken_at(line, error))?;
        }
        Ok(enforcer)
    }
}

pub(crate) fn check_role_rule(fields: &[&str]) -> Result<(), String> {
    let role = |name: &str| name.parse::<Role>().map(drop).map_err(|_| format!("there is no role `{name}`"));
    match fields {
        ["g", one, other] => role(one).and(role(other)),
        ["p", name, action] => {
            role(name)?;
            action.parse::<Action>().map(drop).map_err(|_| format!("there is no action `{action}`"))
        }
        _ => Err("a rule is `p, ROLE, ACTION` or `g, ROLE, ROLE`".to_owned()),
    }
}

pub(crate) fn check_gate_rule(fields: &[&str]) -> Result<(), String> {
    let ["p", action, destination, connection, label, effect] = *fields else {
        return Err("a rule is `p, ACTION, DESTINATION, CONNECTION, LABEL, allow or deny`".to_owned());
    };
    let is_label = label == "none" || label.starts_with("marking:") || label.starts_with("organization:");
    let fields = [
        (action, matches!(action, "export" | "download"), "export, download"),
        (destination, CONNECTION_TYPES.contains(&destination), "a connection's type, api"),
        (connection, connection == "api" || connection.starts_with("ri."), "a connection's resource id"),
        (label, is_label, "marking:NAME, organization:NAME, none"),
    ];
    match fields.into_iter().find(|(value, valid, _)| !valid && *value != "*") {
        Some((value, _, expected)) => Err(format!("`{value}` should be {expected} or *")),
        None if matches!(effect, "allow" | "deny") => Ok(()),
        None => Err(format!("`{effect}` should be allow or deny")),
    }
}
