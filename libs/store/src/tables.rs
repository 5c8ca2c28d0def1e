//! The tables of `migrations/`, for diesel.

diesel::table! {
    head (id) {
        id -> Integer,
        policy_epoch -> BigInt,
        last_number -> BigInt,
        audit_sequence -> BigInt,
        audit_hash -> Text,
    }
}

diesel::table! {
    principals (id) {
        id -> Text,
        kind -> Text,
        name -> Text,
        deleted -> Bool,
        body -> Text,
    }
}

diesel::table! {
    tokens (id) {
        id -> Text,
        user_id -> Text,
        hash -> Text,
        body -> Text,
    }
}

diesel::table! {
    grants (object, role, principal) {
        object -> Text,
        role -> Text,
        principal -> Text,
        scope -> Text,
    }
}

diesel::table! {
    labels (id) {
        id -> Text,
        kind -> Text,
        name -> Text,
        body -> Text,
    }
}

diesel::table! {
    resources (rid) {
        rid -> Text,
        kind -> Text,
        name -> Text,
        parent -> Nullable<Text>,
        body -> Text,
    }
}

diesel::table! {
    resource_labels (resource, label) {
        resource -> Text,
        label -> Text,
    }
}

diesel::table! {
    branches (id) {
        id -> Text,
        dataset -> Text,
        name -> Text,
        body -> Text,
    }
}

diesel::table! {
    transactions (rid) {
        rid -> Text,
        number -> BigInt,
        dataset -> Text,
        branch -> Text,
        kind -> Text,
        sequence -> Nullable<BigInt>,
        body -> Text,
    }
}

diesel::table! {
    staged_files (transaction_rid, path) {
        transaction_rid -> Text,
        path -> Text,
        blob -> Nullable<Text>,
    }
}

diesel::table! {
    view_files (branch, path, added) {
        branch -> Text,
        path -> Text,
        added -> BigInt,
        removed -> BigInt,
        transaction_rid -> Text,
        blob -> Text,
        updated_time -> BigInt,
    }
}

diesel::table! {
    lineage (branch, sequence, input, input_end) {
        branch -> Text,
        sequence -> BigInt,
        input -> Text,
        body -> Text,
        input_end -> Text,
    }
}

diesel::table! {
    schemas (branch, sequence, number) {
        version -> Text,
        branch -> Text,
        sequence -> BigInt,
        number -> BigInt,
        body -> Text,
    }
}

diesel::table! {
    connections (rid) {
        rid -> Text,
        body -> Text,
    }
}

diesel::table! {
    secrets (connection, name) {
        connection -> Text,
        name -> Text,
        sealed -> Text,
    }
}

diesel::table! {
    exports (rid) {
        rid -> Text,
        dataset -> Text,
        connection -> Text,
        body -> Text,
        state -> Text,
    }
}

diesel::table! {
    builds (rid) {
        rid -> Text,
        number -> BigInt,
        body -> Text,
    }
}

diesel::table! {
    jobs (rid) {
        rid -> Text,
        number -> BigInt,
        build -> Text,
        target -> Text,
        flow -> Text,
        finished -> Bool,
        body -> Text,
    }
}

diesel::table! {
    deliveries (job) {
        job -> Text,
        number -> BigInt,
        export -> Text,
        dataset -> Text,
        connection -> Text,
        body -> Text,
        day -> BigInt,
        bytes -> BigInt,
    }
}

diesel::table! {
    delivered_files (job, path) {
        job -> Text,
        path -> Text,
        number -> BigInt,
        export -> Text,
        generation -> BigInt,
        sequence -> BigInt,
        body -> Text,
    }
}

diesel::table! {
    audit_events (sequence) {
        sequence -> BigInt,
        time -> BigInt,
        line -> Text,
        late -> Bool,
    }
}

diesel::table! {
    audit_tags (tag, sequence) {
        tag -> Text,
        sequence -> BigInt,
    }
}

diesel::table! {
    queries (rid) {
        rid -> Text,
        output -> Text,
        body -> Text,
    }
}

diesel::table! {
    flows (rid) {
        rid -> Text,
        body -> Text,
    }
}

diesel::table! {
    schedules (rid) {
        rid -> Text,
        body -> Text,
    }
}

diesel::table! {
    schedule_runs (schedule, number) {
        schedule -> Text,
        number -> BigInt,
        body -> Text,
    }
}

diesel::table! {
    occurrences (name) {
        name -> Text,
        number -> BigInt,
    }
}

diesel::allow_tables_to_appear_in_same_query!(labels, resource_labels);
diesel::allow_tables_to_appear_in_same_query!(branches, lineage);

diesel::table! {
    imports (rid) {
        rid -> Text,
        dataset -> Text,
        connection -> Text,
        body -> Text,
    }
}

diesel::table! {
    imported_objects (import, name) {
        import -> Text,
        name -> Text,
        body -> Text,
    }
}

diesel::table! {
    writings (number) {
        number -> BigInt,
        job -> Text,
        body -> Text,
    }
}

diesel::table! {
    written_objects (place, size, writing) {
        place -> Text,
        size -> BigInt,
        writing -> BigInt,
    }
}

diesel::table! {
    downloads (number) {
        number -> BigInt,
        body -> Text,
    }
}

diesel::table! {
    holds (export) {
        export -> Text,
        body -> Text,
    }
}

diesel::table! {
    requests (rid) {
        rid -> Text,
        number -> BigInt,
        connection -> Text,
        body -> Text,
    }
}

diesel::table! {
    audit_feeds (rid) {
        rid -> Text,
        body -> Text,
    }
}

diesel::table! {
    visits (hash) {
        hash -> Text,
        user_id -> Text,
        expires -> BigInt,
        body -> Text,
    }
}

diesel::table! {
    accounts (issuer, subject) {
        issuer -> Text,
        subject -> Text,
        user_id -> Text,
        body -> Text,
    }
}

diesel::table! {
    failures (target, task) {
        target -> Text,
        task -> Text,
        number -> BigInt,
        job -> Text,
    }
}

diesel::allow_tables_to_appear_in_same_query!(failures, jobs);

diesel::table! {
    settings (name) {
        name -> Text,
        value -> Text,
    }
}

diesel::table! {
    tallies (name) {
        name -> Text,
        value -> BigInt,
    }
}

diesel::table! {
    job_limits (connection) {
        connection -> Text,
        most -> BigInt,
    }
}

diesel::table! {
    horizons (branch) {
        branch -> Text,
        sequence -> BigInt,
    }
}
