//! Branches, transactions, lineage and schemas.

use std::ops::RangeInclusive;

use diesel::prelude::*;
use outgate_model::dataset::{Branch, Input, MASTER, Transaction, TransactionStatus, TransactionType, View};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::schedule::Occurrence;
use outgate_model::schema::{DataframeReader, DeclaredSchema};
use uuid::Uuid;

use crate::tables::{branches, lineage, schemas, transactions};
use crate::{Db, Result, json, parse_all, parse_numbered, parse_one, required};

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct StoredSchema {
    pub version: Uuid,
    pub declared: DeclaredSchema,
    /// The view that it was written for, whose labels it keeps. Absent before the first commit.
    pub put_on: Option<View>,
}

impl Db<'_> {
    /// A branch that starts at a view gets its own copy of that view's files, lineage and schema.
    pub fn add_branch(&mut self, dataset: &Rid, name: &str, from: Option<&View>) -> Result<Branch> {
        let id = Uuid::new_v4().to_string();
        let view = from.map(|view| View { branch: id.clone(), ..view.clone() });
        let branch =
            Branch { id, dataset_rid: dataset.clone(), name: name.to_owned(), view, open_transaction: None };
        let row = (
            branches::id.eq(&branch.id),
            branches::dataset.eq(dataset.as_str()),
            branches::name.eq(name),
            branches::body.eq(json(&branch)?),
        );
        diesel::insert_into(branches::table).values(row).execute(self.conn)?;
        if let Some(view) = from {
            self.copy_files(view, &branch.id)?;
            for (sequence, input) in self.lineage(&view.branch, view.start..=view.end)? {
                self.add_input(&branch.id, sequence, &input)?;
            }
            if let Some(schema) = self.schema(&view.branch, view.end, None)? {
                self.put_schema(&branch.id, view.end, &schema)?;
            }
        }
        Ok(branch)
    }

    pub fn branch(&mut self, dataset: &Rid, name: &str) -> Result<Option<Branch>> {
        let found =
            branches::table.filter(branches::dataset.eq(dataset.as_str()).and(branches::name.eq(name)));
        parse_one(found.select(branches::body).load(self.conn))
    }

    pub fn branch_of(&mut self, view: &View) -> Result<Branch> {
        required(
            parse_one(branches::table.find(&view.branch).select(branches::body).load(self.conn))?,
            &view.branch,
        )
    }

    pub fn branches(&mut self, dataset: &Rid) -> Result<Vec<Branch>> {
        let found = branches::table.filter(branches::dataset.eq(dataset.as_str())).order(branches::name);
        parse_all(found.select(branches::body).load(self.conn))
    }

    /// The view of `master`. Absent before the first commit, and for a resource that is not a dataset.
    pub fn current_view(&mut self, dataset: &Rid) -> Result<Option<View>> {
        Ok(self.branch(dataset, MASTER)?.and_then(|branch| branch.view))
    }

    fn update_branch(&mut self, branch: &Branch) -> Result<()> {
        diesel::update(branches::table.find(&branch.id))
            .set(branches::body.eq(json(branch)?))
            .execute(self.conn)?;
        Ok(())
    }

    /// The branch must have no open transaction, and each view of an input must be named once.
    pub fn open_transaction(
        &mut self,
        branch: Branch,
        kind: TransactionType,
        inputs: Vec<Input>,
        user: &PrincipalId,
    ) -> Result<Transaction> {
        let transaction = Transaction {
            rid: Rid::generate("transaction"),
            dataset_rid: branch.dataset_rid.clone(),
            branch_name: branch.name.clone(),
            kind,
            status: TransactionStatus::Open,
            inputs,
            view: None,
            created_by: user.clone(),
            created_time: self.now()?,
            closed_time: None,
        };
        let row = (
            transactions::rid.eq(transaction.rid.as_str()),
            transactions::number.eq(self.next_number()?),
            transactions::dataset.eq(branch.dataset_rid.as_str()),
            transactions::branch.eq(&branch.id),
            transactions::kind.eq(kind.as_str()),
            transactions::body.eq(json(&transaction)?),
        );
        diesel::insert_into(transactions::table).values(row).execute(self.conn)?;
        self.update_branch(&Branch { open_transaction: Some(transaction.rid.clone()), ..branch })?;
        Ok(transaction)
    }

    /// Makes an open transaction's staged files part of its branch.
    pub fn commit_transaction(&mut self, open: Transaction) -> Result<Transaction> {
        let mut branch = required(self.branch(&open.dataset_rid, &open.branch_name)?, &open.branch_name)?;
        let end = branch.view.as_ref().map_or(1, |view| view.end + 1);
        let continued = branch.view.as_ref().filter(|_| open.kind != TransactionType::Snapshot);
        let view = View {
            dataset_rid: open.dataset_rid.clone(),
            branch: branch.id.clone(),
            end_transaction_rid: open.rid.clone(),
            start: continued.map_or(end, |view| view.start),
            end,
        };
        self.apply_staged(&view)?;
        for input in &open.inputs {
            self.add_input(&branch.id, end, input)?;
        }
        if branch.name == MASTER {
            for holder in self.ancestry(&open.dataset_rid)? {
                self.announce(&Occurrence::Updated(holder.rid))?;
            }
            self.notify(crate::signal::CHANGES, "")?;
        }
        branch.view = Some(view.clone());
        self.close(branch, Transaction { status: TransactionStatus::Committed, view: Some(view), ..open })
    }

    pub fn abort_transaction(&mut self, open: Transaction) -> Result<Transaction> {
        let branch = required(self.branch(&open.dataset_rid, &open.branch_name)?, &open.branch_name)?;
        self.close(branch, Transaction { status: TransactionStatus::Aborted, ..open })
    }

    fn close(&mut self, branch: Branch, mut transaction: Transaction) -> Result<Transaction> {
        transaction.closed_time = Some(self.now()?);
        let sequence = transaction.view.as_ref().map(|view| view.end);
        let change = (transactions::sequence.eq(sequence), transactions::body.eq(json(&transaction)?));
        diesel::update(transactions::table.find(transaction.rid.as_str())).set(change).execute(self.conn)?;
        self.clear_staged(&transaction.rid)?;
        self.update_branch(&Branch { open_transaction: None, ..branch })?;
        Ok(transaction)
    }

    pub fn transaction(&mut self, rid: &Rid) -> Result<Option<Transaction>> {
        parse_one(transactions::table.find(rid.as_str()).select(transactions::body).load(self.conn))
    }

    /// Newest first, each with the number to go on from.
    pub fn transactions(&mut self, of: &Rid, before: i64, limit: i64) -> Result<Vec<(i64, Transaction)>> {
        use transactions::{body, dataset, number, table};
        let found =
            table.filter(dataset.eq(of.as_str()).and(number.lt(before))).order(number.desc()).limit(limit);
        parse_numbered(found.select((number, body)).load(self.conn))
    }

    /// The transaction at a place in a branch.
    pub fn transaction_at(&mut self, on: &str, place: i64) -> Result<Option<Rid>> {
        use transactions::{branch, rid, sequence, table};
        let found = table.filter(branch.eq(on).and(sequence.eq(place))).select(rid);
        Ok(found.first::<String>(self.conn).optional()?.map(Rid::from))
    }

    /// The first transaction after a place, up to the view's end, that is not an `APPEND`.
    pub fn first_non_append(&mut self, view: &View, after: i64) -> Result<Option<Rid>> {
        use transactions::{branch, kind, rid, sequence, table};
        let since = table.filter(branch.eq(&view.branch).and(sequence.gt(after)).and(sequence.le(view.end)));
        let found = since.filter(kind.ne(TransactionType::Append.as_str())).order(sequence).select(rid);
        Ok(found.first::<String>(self.conn).optional()?.map(Rid::from))
    }

    fn add_input(&mut self, on: &str, place: i64, made_from: &Input) -> Result<()> {
        use lineage::*;
        let row = (
            branch.eq(on),
            sequence.eq(place),
            input.eq(made_from.rid.as_str()),
            input_end.eq(made_from.view.as_ref().map_or("", |view| view.end_transaction_rid.as_str())),
            body.eq(json(made_from)?),
        );
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }

    fn lineage(&mut self, on: &str, places: RangeInclusive<i64>) -> Result<Vec<(i64, Input)>> {
        use lineage::{body, branch, sequence, table};
        let found =
            table.filter(branch.eq(on).and(sequence.ge(places.start())).and(sequence.le(places.end())));
        parse_numbered(found.order(sequence.desc()).select((sequence, body)).load(self.conn))
    }

    /// What the transactions at these places of a branch were made from, newest first.
    pub fn inputs(&mut self, branch: &str, places: RangeInclusive<i64>) -> Result<Vec<Input>> {
        if places.is_empty() {
            return Ok(vec![]);
        }
        Ok(self.lineage(branch, places)?.into_iter().map(|(_, input)| input).collect())
    }

    /// The schema holds for the branch's views that end at `from` or later.
    pub fn put_schema(&mut self, on: &str, from: i64, schema: &StoredSchema) -> Result<()> {
        use schemas::*;
        let row = (
            version.eq(schema.version.to_string()),
            branch.eq(on),
            sequence.eq(from),
            number.eq(self.next_number()?),
            body.eq(json(schema)?),
        );
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }

    /// The schema that was put for the view ending at `end`: the latest, or the one with this version id.
    pub fn schema(&mut self, on: &str, end: i64, id: Option<Uuid>) -> Result<Option<StoredSchema>> {
        use schemas::{body, branch, number, sequence, table, version};
        let in_force =
            table.filter(branch.eq(on).and(sequence.le(end))).order((sequence.desc(), number.desc()));
        let mut found = in_force.select(body).into_boxed();
        if let Some(id) = id {
            found = found.filter(version.eq(id.to_string()));
        }
        let found: Option<StoredSchema> = parse_one(found.limit(1).load(self.conn))?;
        // A detection that finds only Parquet, which needs no schema, ends the one before it.
        let is_an_end = |it: &DeclaredSchema| it.detected.is_some() && it.reader == DataframeReader::Parquet;
        Ok(found.filter(|stored| !is_an_end(&stored.declared)))
    }

    pub fn declared_schema(&mut self, view: &View) -> Result<Option<DeclaredSchema>> {
        Ok(self.schema(&view.branch, view.end, None)?.map(|schema| schema.declared))
    }
}
