//! Outgate's plain types and pure decisions. Nothing here does I/O.

pub mod audit;
pub mod build;
pub mod change;
pub mod connection;
pub mod dataset;
pub mod decision;
pub mod delivery;
pub mod error;
pub mod export;
pub mod flow;
pub mod ids;
pub mod import;
pub mod label;
pub mod load;
pub mod object;
pub mod parsing;
pub mod path;
pub mod people;
pub mod place;
pub mod query;
pub mod request;
pub mod resource;
pub mod review;
pub mod schedule;
pub mod schema;
pub mod stream;

/// An instant. The OpenAPI derive knows it by this name.
pub type DateTime = chrono::DateTime<chrono::Utc>;

/// Declares an enum whose variants have the same spelling in JSON, in the store and on the command line.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident, $case:literal { $($body:tt)* }) => {
        #[derive(
            Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord,
            serde::Serialize, serde::Deserialize, utoipa::ToSchema,
            strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray,
        )]
        $(#[$meta])*
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case)]
        pub enum $name { $($body)* }

        impl $name {
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }
    };
}

/// Declares structs that travel as camelCase JSON and tolerate unknown fields: replies and stored records.
#[macro_export]
macro_rules! records {
    ($($(#[$meta:meta])* pub struct $name:ident { $($body:tt)* })*) => {$(
        #[serde_with::skip_serializing_none]
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        $(#[$meta])*
        #[serde(rename_all = "camelCase")]
        pub struct $name { $($body)* }
    )*};
}

/// As [`records!`], for what users write: an unknown field is an error.
#[macro_export]
macro_rules! requests {
    ($($(#[$meta:meta])* pub struct $name:ident { $($body:tt)* })*) => {
        $crate::records! { $($(#[$meta])* #[serde(deny_unknown_fields)] pub struct $name { $($body)* })* }
    };
}
