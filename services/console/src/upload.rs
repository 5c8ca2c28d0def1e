//! Files from a form, streamed into one transaction.

use actix_multipart::Multipart;
use actix_web::{HttpRequest, HttpResponse, web};
use futures::TryStreamExt;
use outgate_app::{Actor, App, Result, blocking};
use outgate_model::dataset::TransactionType;
use outgate_model::ids::Rid;
use outgate_wire::datasets::{ChangeFile, CreateTransaction, DetectSchema, OnBranch};

use crate::Console;
use crate::answer::{Answer, go, with_warnings};
use crate::browser::check_csrf;
use crate::form::unusable;
use crate::route::Visitor;

const MAX_FIELD_BYTES: usize = 1024;

fn broken(error: actix_multipart::MultipartError) -> outgate_app::Error {
    unusable(format!("The upload did not arrive whole: {error}. Send it again."))
}

async fn next_text(form: &mut Multipart) -> Result<Option<String>> {
    let Some(mut field) = form.try_next().await.map_err(broken)? else { return Ok(None) };
    let bytes = field.bytes(MAX_FIELD_BYTES).await.ok().transpose().map_err(broken)?;
    Ok(bytes.and_then(|bytes| String::from_utf8(bytes.into()).ok()))
}

/// The form's fields are `_csrf`, the transaction's type and then the files, in that order.
pub(crate) async fn upload(
    console: web::Data<Console>,
    request: HttpRequest,
    form: Multipart,
) -> HttpResponse {
    match console.visitor(&request).await {
        Ok(visitor) => {
            let dataset = request.match_info().query("id").into();
            // On a task of its own, so that its transaction is closed even if the browser goes away.
            let task = actix_web::rt::spawn(commit(console.app.clone(), visitor.clone(), dataset, form));
            let answer = task.await.map_err(outgate_app::Error::internal).flatten();
            console.respond(&request, Some(visitor), answer).await
        }
        Err(elsewhere) => elsewhere,
    }
}

async fn commit(
    app: App,
    Visitor { actor, secret }: Visitor,
    dataset: Rid,
    mut form: Multipart,
) -> Result<Answer> {
    check_csrf(Some(&secret), next_text(&mut form).await?.as_deref())?;
    let kind = next_text(&mut form).await?.and_then(|text| text.parse::<TransactionType>().ok());
    let transaction_type = kind.ok_or_else(|| unusable("Choose what the files do to the dataset."))?;
    let (opener, opening) = (
        (app.clone(), actor.clone(), dataset.clone()),
        CreateTransaction { transaction_type, input_rids: vec![] },
    );
    let open =
        blocking(move || opener.0.create_transaction(&opener.1, opener.2, OnBranch::default(), opening))
            .await?
            .rid;
    let added = add_files(&app, &actor, (&dataset, &open), form).await;
    blocking(move || {
        if let Err(error) = added.and_then(|()| app.commit_transaction(&actor, dataset.clone(), open.clone()))
        {
            app.abort_transaction(&actor, dataset, open)?;
            return Err(error);
        }
        let detection = DetectSchema { keep_declared: true, ..DetectSchema::default() };
        let notes = match app.detect_schema(&actor, dataset.clone(), detection) {
            Ok(detected) => detected.notes,
            Err(error) => vec![format!("They cannot be read as a table. {}", error.into_body())],
        };
        go(format!("/datasets/{dataset}/files"), with_warnings("The files are committed.", &notes))
    })
    .await
}

async fn add_files(
    app: &App,
    actor: &Actor,
    (dataset, open): (&Rid, &Rid),
    mut form: Multipart,
) -> Result<()> {
    let mut outcome = Err(unusable("No file was chosen. Choose one or more."));
    while let Some(file) = form.try_next().await.map_err(broken)? {
        let name = file.content_disposition().and_then(|header| header.get_filename()).unwrap_or_default();
        // Browsers write a quotation mark in a file's name so.
        let path = name.replace("%22", "\"");
        if !path.is_empty() {
            let place = ChangeFile { transaction_rid: Some(open.clone()), ..ChangeFile::default() };
            app.upload_file(actor, dataset.clone(), path, place, file.map_err(broken)).await?;
            outcome = Ok(());
        }
    }
    outcome
}
