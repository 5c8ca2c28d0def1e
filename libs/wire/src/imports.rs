use outgate_model::connection::ConnectionConfig;
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::import::ImportConfig;
use outgate_model::label::CarriedLabel;
use outgate_model::object::ObjectInfo;
use outgate_model::query::Placement;

outgate_model::requests! {
    pub struct SaveImport {
        pub display_name: String,
        /// By default, that of the dataset.
        pub parent_folder_rid: Option<Rid>,
        pub connection_rid: Rid,
        pub dataset_rid: Rid,
        /// `APPEND` by default.
        pub placement: Option<Placement>,
        pub config: ImportConfig,
    }

    /// It is used for one preview, by someone who could save it in that folder.
    pub struct UnsavedConnection {
        pub parent_folder_rid: Rid,
        pub configuration: ConnectionConfig,
    }

    pub struct PreviewImport {
        pub connection_rid: Option<Rid>,
        /// In place of `connectionRid`, for BigQuery.
        pub connection: Option<UnsavedConnection>,
        pub config: ImportConfig,
        /// 100 by default, and at most 1,000.
        pub row_limit: Option<usize>,
    }

    pub struct PreviewNextRun {
        /// 100 by default, and at most 1,000.
        pub row_limit: Option<usize>,
    }
}

crate::queries! {
    pub struct ListImports {
        pub dataset_rid: Option<Rid>,
        pub connection_rid: Option<Rid>,
    }
}

outgate_model::records! {
    pub struct Import {
        pub rid: Rid,
        pub display_name: String,
        pub parent_folder_rid: Rid,
        pub connection_rid: Rid,
        pub dataset_rid: Rid,
        pub placement: Placement,
        pub config: ImportConfig,
        pub edited_by: PrincipalId,
    }

    #[derive(Default)]
    pub struct ImportPreview {
        /// The first 100 that a run would fetch.
        pub objects: Vec<ObjectInfo>,
        pub object_count: u64,
        pub byte_count: u64,
        /// Those that the data would bring with it.
        pub labels: Vec<CarriedLabel>,
        /// Empty, as are the rows, if files are copied as they are.
        pub columns: Vec<PreviewColumn>,
        /// Each value as its text, so that no number is rounded on the way.
        pub rows: Vec<Vec<Option<String>>>,
        /// What detection decided.
        pub notes: Vec<String>,
        pub warnings: Vec<String>,
    }

    pub struct PreviewColumn {
        pub name: String,
        /// Arrow's name for it, such as `Int64`.
        pub data_type: String,
    }
}
