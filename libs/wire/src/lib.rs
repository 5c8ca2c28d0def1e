//! Request and reply types, shared by the API and the command line. Those that Foundry also has keep its shapes.

pub mod admin;
pub mod audit;
pub mod builds;
pub mod connections;
pub mod datasets;
pub mod deliveries;
pub mod exports;
pub mod filesystem;
pub mod flows;
pub mod imports;
pub mod lineage;
pub mod objects;
pub mod overview;
pub mod queries;
pub mod requests;
pub mod schedules;
pub mod streams;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{Array, Object, Ref, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

pub const DEFAULT_PAGE_SIZE: usize = 100;
pub const MAX_PAGE_SIZE: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub data: Vec<T>,
    /// Left out on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_page_token: Option<String>,
}

impl<T: ToSchema> PartialSchema for Page<T> {
    fn schema() -> RefOr<Schema> {
        let data = Array::new(Ref::from_schema_name(T::name()));
        Object::builder()
            .property("data", data)
            .required("data")
            .property("nextPageToken", String::schema())
            .into()
    }
}

// The derive would refer to the item's schema without listing it.
impl<T: ToSchema> ToSchema for Page<T> {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((T::name().into_owned(), T::schema()));
        T::schemas(schemas);
    }
}

/// Declares the parameters of a query string.
#[macro_export]
macro_rules! queries {
    ($($(#[$meta:meta])* pub struct $name:ident { $($body:tt)* })*) => {
        outgate_model::requests! {$(
            $(#[$meta])*
            #[derive(Default, utoipa::IntoParams)]
            #[into_params(parameter_in = Query)]
            pub struct $name { $($body)* }
        )*}
    };
}

queries! {
    /// Every list takes these beside its own parameters.
    pub struct Paging {
        /// 100 by default. A larger size than 1,000 counts as 1,000.
        pub page_size: Option<usize>,
        pub page_token: Option<String>,
    }
}
