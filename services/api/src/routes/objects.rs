use outgate_app::App;
use outgate_wire::objects::{ListObjects, PreviewObjectChange, ReadObject, ResendObjects};

use crate::extract::{from_body, from_query};
use crate::route::{Route, get, post};

from_query!(ListObjects, ReadObject);
from_body!(PreviewObjectChange, ResendObjects);

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("connectivity/connections/{rid}/objects", App::list_objects, "List its objects"),
        get("connectivity/connections/{rid}/objects/{name}", App::get_object, "Describe an object"),
        get(
            "connectivity/connections/{rid}/objects/{name}/content",
            App::object_content,
            "Download an object",
        ),
        post("connectivity/connections/{rid}/objectChanges", App::preview_object_change, "Preview a change"),
        get(
            "connectivity/connections/{rid}/objectChanges",
            App::list_object_changes,
            "List changes, newest first",
        ),
        get("objectChanges/{rid}", App::get_object_change, "Get a preview, and what became of each item"),
        post("objectChanges/{rid}/apply", App::apply_object_change, "Apply a preview, once"),
        post("objectChanges/{rid}/resend", App::resend_object_change, "Send unknown or stopped items again"),
    ]
}
