use outgate_app::App;
use outgate_wire::imports::{ListImports, PreviewImport, PreviewNextRun, SaveImport};

use crate::extract::{from_body, from_query};
use crate::route::{Route, delete, get, post, put};

from_query!(ListImports);
from_body!(SaveImport, PreviewImport, PreviewNextRun);

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("imports", App::create_import, "Create an import"),
        get("imports", App::list_imports, "List imports"),
        post(
            "imports/preview",
            App::preview_import,
            "Show what a configuration would bring, and save nothing",
        ),
        get("imports/{rid}", App::get_import, "Get an import"),
        put("imports/{rid}", App::replace_import, "Change an import"),
        delete("imports/{rid}", App::delete_import, "Delete an import"),
        post("imports/{rid}/preview", App::preview_next_import, "Show what its next run would bring"),
        post("imports/{rid}/run", App::run_import, "Run an import"),
        post("imports/{rid}/reset", App::reset_import, "Make its next run bring every object again"),
        get("imports/{rid}/builds", App::list_import_builds, "List its builds, newest first"),
    ]
}
