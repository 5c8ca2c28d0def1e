//! Where secrets lie in a connection's configuration, as JSON.

use serde_json::Value;

const FIELDS: [&str; 6] =
    ["password", "secretAccessKey", "clientKey", "serviceAccountKey", "privateKey", "passphrase"];

pub fn each_secret(configuration: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    for (field, value) in configuration.as_object_mut().into_iter().flatten() {
        if FIELDS.contains(&field.as_str()) { visit(value) } else { each_secret(value, visit) }
    }
}
