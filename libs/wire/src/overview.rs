use outgate_model::DateTime;
use outgate_model::ids::Rid;

use crate::builds::JobReport;
use crate::deliveries::Delivery;
use crate::requests::Request;

outgate_model::records! {
    /// What needs attention, of all that the user may see. Each list has at most 20.
    pub struct Overview {
        /// Jobs that failed or were denied, and whose work has not succeeded since. Newest first.
        pub failures: Vec<JobReport>,
        /// Running exports of streams that have records to send, or a fault to wait out. The furthest behind first.
        pub lagging: Vec<LaggingExport>,
        pub requests: Vec<Request>,
        /// For officers and auditors: those not recalled, among the latest `deliveriesChecked`.
        pub out_of_policy: Vec<Delivery>,
        pub deliveries_checked: u64,
        /// The starts of the last 14 days, in UTC.
        pub days: Vec<DateTime>,
        pub volumes: Vec<Volume>,
    }

    pub struct LaggingExport {
        pub rid: Rid,
        pub lag: u64,
        pub last_error: Option<String>,
    }

    /// A delivery counts on the day that it ended, and today until then.
    pub struct Volume {
        pub day: DateTime,
        pub connection_rid: Rid,
        pub deliveries: u64,
        pub bytes: u64,
    }
}
