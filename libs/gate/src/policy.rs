//! Puts questions to Casbin.

use std::collections::HashSet;
use std::path::Path;

use casbin::{CoreApi, Enforcer};
use outgate_model::people::Role;
use strum::VariantArray;

use crate::policy_files::{PolicyError, PolicyFile, PolicyFiles, check_gate_rule, check_role_rule};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    /// See that a resource exists, and its metadata.
    View,
    /// Read its data.
    Read,
    /// Write its data, create things in it, change it and run it.
    Edit,
    /// Grant roles on it, label it and move it.
    Manage,
    /// Manage users, groups, organizations and tokens, and create markings.
    Administer,
    /// Enable exports on a connection, and set what it may receive.
    Approve,
    /// Read the audit log.
    Audit,
    /// See all metadata, and the deliveries.
    Oversee,
}

/// One question for `gate.conf`, which describes the fields.
pub(crate) struct Question<'a> {
    pub action: &'a str,
    pub destination: &'a str,
    pub connection: &'a str,
    pub label: &'a str,
    pub enabled: bool,
    pub exportable: bool,
    pub cleared: bool,
}

pub(crate) enum Answer {
    Allowed,
    DeniedBy { rule: String },
    NoRuleAllows,
    Broken(String),
}

impl<'a> Question<'a> {
    /// With every fact in its favour, so that only the rules can say no.
    fn at_best([action, destination, connection, label]: [&'a str; 4]) -> Self {
        Self { action, destination, connection, label, enabled: true, exportable: true, cleared: true }
    }
}

pub struct Gate {
    /// Casbin's answer for every role and action, asked once.
    permitted: HashSet<(Role, Action)>,
    rules: Enforcer,
    hash: String,
    examples: usize,
}

impl Gate {
    /// Files in `directory` replace the built-in ones of the same name. It fails unless its examples hold.
    pub fn load(directory: Option<&Path>) -> Result<Self, PolicyError> {
        let files = PolicyFiles::read(directory)?;
        let roles = files.role_model.enforcer(&files.role_rules, check_role_rule)?;
        let mut permitted = HashSet::new();
        for role in Role::ON_ENROLLMENT.into_iter().chain(Role::ON_RESOURCE) {
            for action in Action::VARIANTS {
                if files.role_model.evaluate(|| roles.enforce((role.as_str(), action.to_string())))? {
                    permitted.insert((role, *action));
                }
            }
        }
        let rules = files.gate_model.enforcer(&files.gate_rules, check_gate_rule)?;
        let gate = Self { permitted, rules, hash: files.hash(), examples: files.examples.rows()?.len() };
        gate.try_each_rule(&files)?;
        gate.run_examples(&files.examples)?;
        Ok(gate)
    }

    /// A fault in a matcher shows only once a question reaches that part of it.
    fn try_each_rule(&self, files: &PolicyFiles) -> Result<(), PolicyError> {
        let rows = files.gate_rules.rows()?;
        let of_rules =
            rows.iter().map(|(_, fields)| [1, 2, 3, 4].map(|at| fields.get(at).map_or("*", String::as_str)));
        for fields in of_rules.chain([["export", "s3", "", "none"]]) {
            files.gate_model.evaluate(|| match self.ask(&Question::at_best(fields)) {
                Answer::Broken(cause) => Err(cause),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    fn run_examples(&self, file: &PolicyFile) -> Result<(), PolicyError> {
        for (line, fields) in file.rows()? {
            let fields: Vec<_> = fields.iter().map(String::as_str).collect();
            let (answer, why) = self.answer_example(&fields).map_err(|cause| file.broken_at(line, cause))?;
            if fields.last() != Some(&answer) {
                let cause = format!("the policy's answer to `{}` is {answer}{why}", fields.join(", "));
                return Err(file.broken_at(line, cause));
            }
        }
        Ok(())
    }

    /// The answer, and the rule that gave it.
    fn answer_example(&self, fields: &[&str]) -> Result<(&'static str, String), String> {
        match *fields {
            [role, action, "allow" | "deny"] => {
                check_role_rule(&["p", role, action])?;
                let pair = role.parse().ok().zip(action.parse().ok());
                let is_permitted = pair.is_some_and(|pair| self.permitted.contains(&pair));
                Ok((if is_permitted { "allow" } else { "deny" }, String::new()))
            }
            [action, destination, connection, label, effect] => {
                check_gate_rule(&["p", action, destination, connection, label, effect])?;
                // These are all that a download is ever asked with.
                let place = if action == "download" { ["api"; 2] } else { [destination, connection] };
                match self.ask(&Question::at_best([action, place[0], place[1], label])) {
                    Answer::Allowed => Ok(("allow", String::new())),
                    Answer::DeniedBy { rule } => Ok(("deny", format!(", by the rule `{rule}`"))),
                    Answer::NoRuleAllows => Ok(("deny", ", as no rule allows it".to_owned())),
                    Answer::Broken(cause) => Err(cause),
                }
            }
            _ => Err("an example is `ACTION, DESTINATION, CONNECTION, LABEL, allow or deny`, \
                      or `ROLE, ACTION, allow or deny`"
                .to_owned()),
        }
    }

    /// How many example decisions it was checked against.
    pub fn example_count(&self) -> usize {
        self.examples
    }

    pub fn policy_hash(&self) -> &str {
        &self.hash
    }

    pub fn permits(&self, roles: &[Role], action: Action) -> bool {
        roles.iter().any(|role| self.permitted.contains(&(*role, action)))
    }

    pub(crate) fn ask(&self, q: &Question<'_>) -> Answer {
        let request = (q.action, q.destination, q.connection, q.label, q.enabled, q.exportable, q.cleared);
        let has_effect = |rule: &&Vec<String>, effect: &str| rule.last().is_some_and(|last| last == effect);
        match self.rules.enforce_ex(request) {
            Err(error) => Answer::Broken(error.to_string()),
            Ok((allowed, matched)) => match matched.iter().find(|rule| has_effect(rule, "deny")) {
                Some(rule) => Answer::DeniedBy { rule: rule.join(", ") },
                // With no rules at all Casbin can say yes, so a yes counts only with the rule that gave it.
                None if allowed && matched.iter().any(|rule| has_effect(&rule, "allow")) => Answer::Allowed,
                None => Answer::NoRuleAllows,
            },
        }
    }
}
