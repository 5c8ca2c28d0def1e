//! Every route under the prefix.

mod admin;
mod audit;
mod datasets;
mod exports;
mod filesystem;
mod imports;
mod lineage;
mod objects;
mod orchestration;
mod queries;
mod streams;

use crate::route::Route;

pub(crate) fn all() -> Vec<Route> {
    let areas = [
        admin::routes,
        audit::routes,
        datasets::routes,
        exports::routes,
        filesystem::routes,
        imports::routes,
        lineage::routes,
        objects::routes,
        orchestration::routes,
        queries::routes,
        streams::routes,
    ];
    let mut routes: Vec<_> = areas.into_iter().flat_map(|area| area()).collect();
    // The first match wins, so `users/getCurrent` has to come before `users/{userId}`.
    routes.sort_by_key(|route| route.path.matches('{').count());
    routes
}
