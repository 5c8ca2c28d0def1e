//! Pages of lists. A token is the key of the last item that was given.

use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use outgate_store::Db;
use outgate_wire::{DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, Page, Paging};

use crate::Result;
use crate::error::invalid;
use crate::session::Session;

impl Session<'_, '_> {
    /// `fetch` gives at most so many rows beyond a key, each with its own. `show` leaves out what the user may
    /// not see.
    pub fn page<K: ToString + FromStr, Row, T>(
        &mut self,
        paging: &Paging,
        first: K,
        mut fetch: impl FnMut(&mut Db<'_>, &K, i64) -> outgate_store::Result<Vec<(K, Row)>>,
        mut show: impl FnMut(&mut Self, Row) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let (size, mut after) = (size(paging)?, start(paging)?.unwrap_or(first));
        let (mut data, mut last_shown) = (vec![], String::new());
        let batch = size.max(DEFAULT_PAGE_SIZE) + 1;
        loop {
            let rows = fetch(self.db, &after, batch as i64)?;
            let is_last = rows.len() < batch;
            for (key, row) in rows {
                if let Some(item) = show(self, row)? {
                    if data.len() == size {
                        return Ok(Page { data, next_page_token: Some(token(&last_shown)) });
                    }
                    data.push(item);
                    last_shown = key.to_string();
                }
                after = key;
            }
            if is_last {
                return Ok(Page { data, next_page_token: None });
            }
        }
    }
}

/// Gives each row its key, for [`Session::page`].
pub(crate) fn keyed<K, Row>(rows: Vec<Row>, key: impl Fn(&Row) -> K) -> Vec<(K, Row)> {
    rows.into_iter().map(|row| (key(&row), row)).collect()
}

/// For a list that is short enough to load whole.
pub(crate) fn page_of<T>(paging: &Paging, items: impl IntoIterator<Item = T>) -> Result<Page<T>> {
    let (size, skipped) = (size(paging)?, start::<usize>(paging)?.unwrap_or(0));
    let mut rest = items.into_iter().skip(skipped);
    let data = rest.by_ref().take(size).collect();
    let next_page_token = rest.next().map(|_| token(&(skipped + size).to_string()));
    Ok(Page { data, next_page_token })
}

pub(crate) fn size(paging: &Paging) -> Result<usize> {
    match paging.page_size.unwrap_or(DEFAULT_PAGE_SIZE) {
        0 => Err(invalid("InvalidPageSize", "pageSize must be 1 or more.").with("pageSize", 0).into()),
        size => Ok(size.min(MAX_PAGE_SIZE)),
    }
}

pub(crate) fn token(key: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(key)
}

pub(crate) fn start<K: FromStr>(paging: &Paging) -> Result<Option<K>> {
    let Some(token) = &paging.page_token else { return Ok(None) };
    let key = || String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?.parse().ok();
    let cause =
        "The pageToken is not one that this list gave. Use its nextPageToken, or start again without one.";
    Ok(Some(key().ok_or_else(|| invalid("InvalidPageToken", cause).with("pageToken", token))?))
}
