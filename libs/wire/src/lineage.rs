use outgate_model::ids::{LabelId, Rid};

outgate_model::named_enum! {
    Side, "SCREAMING_SNAKE_CASE" { Itself, Upstream, Downstream }
}

outgate_model::records! {
    /// What a dataset's current view was made from, and all that has been made from the dataset.
    pub struct Lineage {
        /// The dataset itself, then those upstream, then those downstream, nearest first. A connection that
        /// data came from is among them.
        pub datasets: Vec<LineageDataset>,
        pub edges: Vec<LineageEdge>,
        /// Whether datasets were left out, because one side has more than 1,000.
        pub truncated: bool,
    }

    /// Both are absent where the reader may not see the resource.
    #[derive(Default)]
    pub struct Linked {
        pub rid: Option<Rid>,
        pub name: Option<String>,
    }

    pub struct LineageDataset {
        #[serde(flatten)]
        pub dataset: Linked,
        pub side: Side,
        /// In steps from the dataset that was asked about.
        pub distance: usize,
        /// The imports and queries that write it.
        pub imports: Vec<LineageWork>,
        pub queries: Vec<LineageWork>,
        pub exports: Vec<LineageWork>,
    }

    /// An import, a query or an export.
    pub struct LineageWork {
        #[serde(flatten)]
        pub work: Linked,
        /// Where an export sends, or an import reads.
        pub connection: Option<Linked>,
        /// The schedules that start it, alone or in a flow.
        pub schedules: Vec<Linked>,
    }

    pub struct LineageEdge {
        /// The input, and what was made from it, as places in `datasets` counted from 0.
        pub from: usize,
        pub to: usize,
        /// The labels that no transaction inherited along it.
        pub stopped_labels: Vec<LabelId>,
    }
}
