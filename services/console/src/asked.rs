//! What a signed-in user asked for.

use outgate_app::{Actor, App, Change, Error, Result};
use outgate_model::ids::Rid;
use outgate_wire::filesystem::{ByPath, FindResources};
use outgate_wire::{MAX_PAGE_SIZE, Page, Paging};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::form::{self, Fields, unusable};

const PAGE_SIZE: usize = 50;

pub(crate) struct Asked {
    pub app: App,
    pub actor: Actor,
    /// The variables of the path; empty where it has none.
    pub id: String,
    pub tab: String,
    /// Of the form or, for a page, of the query string.
    pub fields: Fields,
}

impl Asked {
    pub fn rid(&self) -> Rid {
        self.id()
    }

    pub fn id<T: From<String>>(&self) -> T {
        self.id.clone().into()
    }

    /// What a form's path ends with.
    pub fn change(&self) -> Result<Change> {
        match self.tab.as_str() {
            "add" => Ok(Change::Add),
            "remove" => Ok(Change::Remove),
            _ => Err(crate::pages::no_such_page()),
        }
    }

    /// Unless it is empty.
    pub fn field(&self, name: &str) -> Option<&str> {
        form::field(&self.fields, name)
    }

    pub fn paging(&self) -> Paging {
        Paging { page_size: Some(PAGE_SIZE), page_token: self.field("_page").map(str::to_owned) }
    }

    pub fn json(&self) -> Result<Value> {
        form::decode(&self.fields, &|text| self.resource(text))
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        form::typed(self.json()?)
    }

    /// By its path, its id, or a name that only it has.
    pub fn resource(&self, text: &str) -> Result<Rid> {
        let missing = || unusable(format!("Nothing that you may see is named {text}. Choose from the list."));
        self.find(text)?.ok_or_else(missing)
    }

    pub fn find(&self, text: &str) -> Result<Option<Rid>> {
        if text.starts_with('/') {
            return Ok(self
                .app
                .get_by_path(&self.actor, ByPath { path: text.to_owned() })
                .ok()
                .map(|it| it.rid));
        }
        // Before names, or else anyone could name a folder after an id and take its place.
        if text.starts_with("ri.") {
            return Ok(Some(text.into()));
        }
        let named = FindResources { kind: None, name: Some(text.to_owned()) };
        match &self.app.find_resources(&self.actor, named, Paging::default())?.data[..] {
            [only] => Ok(Some(only.rid.clone())),
            [] => Ok(None),
            _ => Err(unusable(format!("Several things are named {text}. Choose a path from the list."))),
        }
    }
}

/// Every page of a list that is short by its nature.
pub(crate) fn whole<T>(list: impl Fn(Paging) -> Result<Page<T>>) -> Result<Vec<T>> {
    let (mut all, mut page_token) = (vec![], None);
    loop {
        let page = list(Paging { page_size: Some(MAX_PAGE_SIZE), page_token })?;
        all.extend(page.data);
        page_token = page.next_page_token;
        if page_token.is_none() {
            return Ok(all);
        }
    }
}

/// For one panel of a page: its values, or else why it has none.
pub(crate) fn panel<T: serde::Serialize>(outcome: Result<T>) -> Value {
    match outcome.map_err(Error::into_body) {
        Ok(found) => serde_json::json!(found),
        Err(failure) => serde_json::json!({ "failure": failure }),
    }
}
