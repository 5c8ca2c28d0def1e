//! Patterns for the names of objects.

use globset::{GlobBuilder, GlobSet};
use outgate_model::path::check_path;

pub(crate) struct Glob {
    patterns: Option<GlobSet>,
    /// What comes before the first wildcard.
    pub spelled_out: String,
}

impl Glob {
    /// Without a pattern, it matches every name.
    pub fn new(pattern: Option<&str>) -> Result<Self, String> {
        let compile = |pattern: &str| {
            check_path(pattern).map_err(|why| format!("`glob` is not a path under the prefix: {why}."))?;
            let built = GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build();
            let built = built.map_err(|error| format!("`glob` cannot be used: {}.", error.kind()))?;
            // A set, because a lone matcher panics at a pattern that is too complex.
            GlobSet::new([built]).map_err(|_| "`glob` is too complex. Shorten it.".to_owned())
        };
        let spelled_out = pattern.and_then(|pattern| pattern.split(['*', '?', '[', '{', '\\']).next());
        Ok(Self {
            patterns: pattern.map(compile).transpose()?,
            spelled_out: spelled_out.unwrap_or("").to_owned(),
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.patterns.as_ref().is_none_or(|patterns| patterns.is_match(name))
    }
}
