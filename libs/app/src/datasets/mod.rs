//! Datasets and their branches.

mod detection;
mod files;
mod tables;
mod transactions;
mod writing;

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::dataset::{Branch, MASTER, View};
use outgate_model::ids::Rid;
use outgate_model::resource::{Resource, ResourceKind, is_valid_name};
use outgate_wire::datasets::{self as wire, CreateBranch, CreateDataset};
use outgate_wire::{Page, Paging};

use crate::error::{conflict, invalid, not_found};
use crate::filesystem::folder_of;
use crate::paging::page_of;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

pub(crate) const DATASET: &[ResourceKind] = &[ResourceKind::Dataset];
pub(crate) const DATASET_OR_STREAM: &[ResourceKind] = &[ResourceKind::Dataset, ResourceKind::Stream];

fn shown(dataset: Resource) -> wire::Dataset {
    wire::Dataset { parent_folder_rid: folder_of(&dataset), rid: dataset.rid, name: dataset.name }
}

fn shown_branch(branch: Branch) -> wire::Branch {
    let transaction_rid = branch.open_transaction.or(branch.view.map(|view| view.end_transaction_rid));
    wire::Branch { name: branch.name, transaction_rid }
}

impl Session<'_, '_> {
    /// `master` by default.
    pub fn branch(&mut self, dataset: &Rid, name: Option<&str>) -> Result<Branch> {
        let name = name.unwrap_or(MASTER);
        let missing = || {
            not_found(
                "BranchNotFound",
                format!("The dataset has no branch {name}. Create it, or check the name."),
            )
        };
        Ok(self
            .db
            .branch(dataset, name)?
            .ok_or_else(|| missing().with("datasetRid", dataset).with("branchName", name))?)
    }

    fn kept_view(&mut self, dataset: &Rid, end: &Rid) -> Result<View> {
        let view = self.view_at(dataset, end)?;
        if view.end < self.db.horizon(&view.branch)? {
            let cause =
                "That view is old, and the operator's clean-up has let its files go. Use a later one.";
            return Err(not_found("ViewCleanedUp", cause).with("transactionRid", end).into());
        }
        Ok(view)
    }

    /// The view that ends at a transaction or, without one, the branch's. Absent before the first commit.
    fn view(&mut self, dataset: &Rid, branch: Option<&str>, end: Option<&Rid>) -> Result<Option<View>> {
        match end {
            Some(end) => self.kept_view(dataset, end).map(Some),
            None => Ok(self.branch(dataset, branch)?.view),
        }
    }
}

impl App {
    pub fn create_dataset(&self, actor: &Actor, request: CreateDataset) -> Result<wire::Dataset> {
        let CreateDataset { parent_folder_rid: folder, name } = request;
        let op =
            Op::new("createDataset", Category::DataCreate).on("parentFolderRid", &folder).with("name", &name);
        self.write(actor, op, |s| {
            let dataset = s.create_in(&folder, ResourceKind::Dataset, &name)?;
            s.db.add_branch(&dataset.rid, MASTER, None)?;
            Ok(shown(dataset))
        })
    }

    pub fn get_dataset(&self, actor: &Actor, rid: Rid) -> Result<wire::Dataset> {
        self.read(actor, Op::load("getDataset").on("datasetRid", &rid), |s| {
            s.visible(&rid, DATASET_OR_STREAM).map(shown)
        })
    }

    pub fn create_branch(&self, actor: &Actor, rid: Rid, request: CreateBranch) -> Result<wire::Branch> {
        let CreateBranch { name, transaction_rid } = request;
        let op =
            Op::new("createBranch", Category::DataCreate).on("datasetRid", &rid).with("branchName", &name);
        self.write(actor, op.with("transactionRid", &transaction_rid), |s| {
            s.require(&rid, DATASET, Action::Edit)?;
            if !name.split('/').all(is_valid_name) || !is_valid_name(&name.replace('/', "-")) {
                let rule = "A branch's name is short, has no control character, and no part of it is blank, `.` or `..`.";
                return Err(invalid("InvalidBranchName", rule).with("branchName", name).into());
            }
            if s.db.branch(&rid, &name)?.is_some() {
                let taken = conflict("BranchAlreadyExists", format!("The branch {name} exists already. Choose another name."));
                return Err(taken.with("datasetRid", &rid).with("branchName", name).into());
            }
            let from = transaction_rid.map(|start| s.kept_view(&rid, &start)).transpose()?;
            Ok(shown_branch(s.db.add_branch(&rid, &name, from.as_ref())?))
        })
    }

    pub fn get_branch(&self, actor: &Actor, rid: Rid, name: String) -> Result<wire::Branch> {
        self.read(actor, Op::load("getBranch").on("datasetRid", &rid), |s| {
            s.visible(&rid, DATASET)?;
            s.branch(&rid, Some(&name)).map(shown_branch)
        })
    }

    pub fn list_branches(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<wire::Branch>> {
        self.read(actor, Op::load("listBranches").on("datasetRid", &rid), |s| {
            s.visible(&rid, DATASET)?;
            page_of(&paging, s.db.branches(&rid)?.into_iter().map(shown_branch))
        })
    }
}
