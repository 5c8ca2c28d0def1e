use outgate_model::ids::Rid;

outgate_model::requests! {
    pub struct SaveFlow {
        pub display_name: String,
        /// By default, that of the first step.
        pub parent_folder_rid: Option<Rid>,
        /// Imports, queries and exports, in the order they run; at most 100.
        pub step_rids: Vec<Rid>,
        /// Archives the flow after a successful run.
        pub archive_after_run: Option<bool>,
    }
}

outgate_model::records! {
    pub struct Flow {
        pub rid: Rid,
        pub display_name: String,
        pub parent_folder_rid: Rid,
        pub step_rids: Vec<Rid>,
        pub archive_after_run: bool,
        /// An archived flow does not run.
        pub archived: bool,
    }
}
