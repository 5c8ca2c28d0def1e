//! Markings and organizations, and how they reach data through folders and lineage.

use std::collections::{BTreeSet, HashMap, HashSet};

use diesel::prelude::*;
use outgate_model::dataset::{Input, View};
use outgate_model::ids::{LabelId, Rid};
use outgate_model::label::{CarriedLabel, Hop, Label, LabelDefinition, LabelKind, Labels, Via};

use crate::tables::{labels, resource_labels};
use crate::{Db, Result, Supposition, json, parse_all, parse_one, required};

/// Where some data comes from.
#[derive(Debug, Default)]
pub struct Trace {
    pub labels: Labels,
    /// Its own resource, all that it was made from, and the folders of each.
    pub sources: HashSet<Rid>,
}

/// A resource that the search has reached.
struct Step {
    rid: Rid,
    via: Via,
    /// The step that led here.
    from: Option<usize>,
    view: Option<View>,
    /// The labels that are not inherited along the way here.
    stopped: BTreeSet<LabelId>,
}

impl Db<'_> {
    pub fn add_label(&mut self, definition: &LabelDefinition) -> Result<()> {
        let Label { id, kind, name } = &definition.label;
        let row = (
            labels::id.eq(id.as_str()),
            labels::kind.eq(kind.as_str()),
            labels::name.eq(name),
            labels::body.eq(json(definition)?),
        );
        diesel::insert_into(labels::table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn label(&mut self, id: &LabelId) -> Result<Option<LabelDefinition>> {
        parse_one(labels::table.find(id.as_str()).select(labels::body).load(self.conn))
    }

    /// In the order of their names.
    pub fn labels_of_kind(&mut self, kind: LabelKind) -> Result<Vec<LabelDefinition>> {
        let found = labels::table.filter(labels::kind.eq(kind.as_str())).order(labels::name);
        parse_all(found.select(labels::body).load(self.conn))
    }

    pub fn set_label(&mut self, resource: &Rid, label: &LabelId, applied: bool) -> Result<()> {
        diesel::delete(resource_labels::table.find((resource.as_str(), label.as_str())))
            .execute(self.conn)?;
        if applied {
            let row =
                (resource_labels::resource.eq(resource.as_str()), resource_labels::label.eq(label.as_str()));
            diesel::insert_into(resource_labels::table).values(row).execute(self.conn)?;
        }
        self.policy_changed()
    }

    /// The labels applied to this very resource.
    pub fn applied_labels(&mut self, resource: &Rid) -> Result<Vec<Label>> {
        let joined =
            resource_labels::table.inner_join(labels::table.on(labels::id.eq(resource_labels::label)));
        let found = joined.filter(resource_labels::resource.eq(resource.as_str())).order(labels::name);
        let definitions: Vec<LabelDefinition> = parse_all(found.select(labels::body).load(self.conn))?;
        let mut applied: Vec<_> = definitions.into_iter().map(|definition| definition.label).collect();
        if let Some(Supposition::Applied { resource: to, label }) = &self.supposed
            && to == resource
            && !applied.contains(label)
        {
            applied.push(label.clone());
        }
        Ok(applied)
    }

    /// Today's labels on a resource and its folders and, given a view of it, on all that the view was made from.
    /// The search is breadth first, so each label comes with its shortest path.
    pub fn carried_labels(&mut self, resource: &Rid, view: Option<&View>) -> Result<Labels> {
        Ok(self.trace(resource, view)?.labels)
    }

    /// All that these inputs come from, none of which stops a label.
    pub fn trace_inputs(&mut self, inputs: &[Input]) -> Result<Trace> {
        let mut all = Trace::default();
        for input in inputs {
            let Trace { labels, sources } = self.trace(&input.rid, input.view.as_ref())?;
            all.labels.0.extend(labels.0);
            all.sources.extend(sources);
        }
        Ok(all)
    }

    fn trace(&mut self, resource: &Rid, view: Option<&View>) -> Result<Trace> {
        let first = Step {
            rid: resource.clone(),
            via: Via::Itself,
            from: None,
            view: view.cloned(),
            stopped: [].into(),
        };
        let (mut steps, mut carried) = (vec![first], vec![]);
        let mut names = HashMap::new();
        let mut visited = HashSet::new();
        // Views that start at one snapshot are nested, so only the transactions beyond the longest seen are new.
        let mut followed_to: HashMap<_, i64> = HashMap::new();
        let mut at = 0;
        while let Some(step) = steps.get(at) {
            let (rid, view, stopped) = (step.rid.clone(), step.view.clone(), step.stopped.clone());
            if visited.insert((rid.clone(), stopped.clone())) {
                let resource = required(self.resource(&rid)?, &rid)?;
                names.insert(rid.clone(), resource.name);
                for label in
                    self.applied_labels(&rid)?.into_iter().filter(|label| !stopped.contains(&label.id))
                {
                    carried.push(CarriedLabel { label, path: path_to(at, &steps, &names) });
                }
                if let Some(rid) = resource.parent {
                    steps.push(Step {
                        rid,
                        via: Via::Folder,
                        from: Some(at),
                        view: None,
                        stopped: stopped.clone(),
                    });
                }
            }
            if let Some(view) = view {
                let followed =
                    followed_to.entry((view.branch.clone(), view.start, stopped.clone())).or_default();
                let unseen = view.start.max(*followed + 1)..=view.end;
                *followed = view.end.max(*followed);
                for Input { rid, view, stopped_labels } in self.inputs(&view.branch, unseen)? {
                    let stopped = stopped.iter().cloned().chain(stopped_labels).collect();
                    steps.push(Step { rid, via: Via::Lineage, from: Some(at), view, stopped });
                }
            }
            at += 1;
        }
        Ok(Trace { labels: Labels(carried), sources: names.into_keys().collect() })
    }
}

fn path_to(last: usize, steps: &[Step], names: &HashMap<Rid, String>) -> Vec<Hop> {
    let backwards = std::iter::successors(steps.get(last), |step| steps.get(step.from?));
    let mut path: Vec<_> = backwards
        .map(|step| Hop { via: step.via, rid: Some(step.rid.clone()), name: names.get(&step.rid).cloned() })
        .collect();
    path.reverse();
    // A dataset that is made from its own earlier views is one step.
    path.dedup_by(|later, earlier| later.rid == earlier.rid);
    path
}
