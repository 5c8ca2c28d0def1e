use actix_web::HttpResponse;
use actix_web::http::Method;
use outgate_app::App;
use outgate_model::ids::Rid;
use outgate_wire::datasets::*;

use crate::extract::{Extract, from_body, from_query};
use crate::openapi::Operation;
use crate::route::{Route, delete, get, post, put};

from_query!(OnBranch, FileRange, ListFiles, ChangeFile, GetSchema, ReadTable);
from_body!(CreateDataset, CreateBranch, CreateTransaction, DetectSchema, PutSchema);

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("datasets", App::create_dataset, "Create a dataset"),
        get("datasets/{rid}", App::get_dataset, "Get a dataset"),
        post("datasets/{rid}/branches", App::create_branch, "Create a branch"),
        get("datasets/{rid}/branches", App::list_branches, "List branches"),
        get("datasets/{rid}/branches/{name}", App::get_branch, "Get a branch"),
        post("datasets/{rid}/transactions", App::create_transaction, "Open a transaction"),
        get("datasets/{rid}/transactions", App::list_transactions, "List transactions, newest first"),
        get("datasets/{rid}/transactions/{transactionRid}", App::get_transaction, "Get a transaction"),
        post("datasets/{rid}/transactions/{transactionRid}/commit", App::commit_transaction, "Commit it"),
        post("datasets/{rid}/transactions/{transactionRid}/abort", App::abort_transaction, "Abort it"),
        get("datasets/{rid}/files", App::list_files, "List the files of a view"),
        get("datasets/{rid}/files/{path}", App::get_file, "Get a file's size and checksum"),
        delete("datasets/{rid}/files/{path}", App::delete_file, "Delete a file"),
        get("datasets/{rid}/files/{path}/content", App::file_content, "Download a file"),
        upload(),
        get("datasets/{rid}/getSchema", App::get_schema, "Get the table schema"),
        post("datasets/{rid}/detectSchema", App::detect_schema, "Set the table schema from its text files"),
        put("datasets/{rid}/putSchema", App::put_schema, "Set the table schema"),
        get("datasets/{rid}/readTable", App::read_table, "Download the rows, as CSV or Arrow"),
    ]
}

fn upload() -> Route {
    let describe = |operation: &mut Operation| {
        ChangeFile::describe(operation);
        operation.takes_bytes("application/octet-stream");
        operation.gives_json::<File>();
    };
    Route::new(
        Method::POST,
        "datasets/{rid}/files/{path}/upload",
        "Upload a file",
        describe,
        |app, actor, mut incoming| {
            Box::pin(async move {
                let (rid, path, place) = <(Rid, String, ChangeFile)>::extract(&mut incoming).await?;
                Ok(HttpResponse::Ok()
                    .json(app.upload_file(&actor, rid, path, place, incoming.chunks()).await?))
            })
        },
    )
}
