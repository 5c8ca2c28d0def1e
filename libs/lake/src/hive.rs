//! `name=value/` folders as columns.

use percent_encoding::percent_decode_str;

use crate::{LakeError, Result};

const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

pub(crate) struct Partition {
    pub name: String,
    pub value: Option<String>,
}

pub(crate) fn partitions(path: &str) -> Result<Vec<Partition>> {
    let decode = |text| {
        let problem = "a `%` escape in one of its folders' names is not UTF-8. Write a plain `%` as `%25`";
        percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| LakeError::file(path, problem))
    };
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let mut found: Vec<Partition> = Vec::new();
    for (name, value) in
        folders.filter_map(|folder| folder.split_once('=')).filter(|(name, _)| !name.is_empty())
    {
        let name = decode(name)?;
        if found.iter().any(|earlier| earlier.name == name) {
            return Err(LakeError::file(
                path,
                format!("two of its folders give the column `{name}`. Rename one"),
            ));
        }
        found.push(Partition { name, value: (value != NULL_FOLDER).then(|| decode(value)).transpose()? });
    }
    Ok(found)
}
