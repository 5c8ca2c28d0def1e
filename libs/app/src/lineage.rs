//! What is upstream and downstream of a dataset, and the work that is done on each.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use outgate_model::dataset::Input;
use outgate_model::ids::{LabelId, Rid};
use outgate_model::resource::ResourceKind;
use outgate_store::Db;
use outgate_wire::lineage::{Lineage, LineageDataset, LineageEdge, LineageWork, Linked, Side};

use crate::session::{Op, Session};
use crate::{Actor, App, Result};

const MAX_ON_A_SIDE: usize = 1000;

struct Node {
    rid: Rid,
    side: Side,
    distance: usize,
}

/// A dataset that is on both sides is listed once, as upstream.
#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    places: HashMap<Rid, usize>,
    sizes: HashMap<Side, usize>,
    /// With the labels that every transaction stopped along each.
    edges: BTreeMap<(usize, usize), Vec<LabelId>>,
    truncated: bool,
}

impl Graph {
    /// The dataset's place, unless it is new and its side is full.
    fn reach(&mut self, rid: &Rid, side: Side, distance: usize) -> Option<usize> {
        if !self.places.contains_key(rid) {
            let size = self.sizes.entry(side).or_default();
            if *size == MAX_ON_A_SIDE {
                self.truncated = true;
                return None;
            }
            *size += 1;
            self.places.insert(rid.clone(), self.nodes.len());
            self.nodes.push(Node { rid: rid.clone(), side, distance });
        }
        self.places.get(rid).copied()
    }

    fn link(&mut self, from: usize, to: usize, stopped: Vec<LabelId>) {
        let edge = self.edges.entry((from, to));
        edge.and_modify(|so_far| so_far.retain(|label| stopped.contains(label))).or_insert(stopped);
    }

    /// Follows views, as labels do.
    fn add_upstream(&mut self, db: &mut Db<'_>, of: &Rid) -> Result<()> {
        let mut queue = VecDeque::from_iter(db.current_view(of)?.map(|view| (0, view, 1)));
        // Views that start at one snapshot are nested, so only the transactions beyond the longest seen are new.
        let mut followed_to: HashMap<_, i64> = HashMap::new();
        while let Some((to, view, distance)) = queue.pop_front() {
            let followed = followed_to.entry((view.branch.clone(), view.start)).or_default();
            let unseen = view.start.max(*followed + 1)..=view.end;
            *followed = view.end.max(*followed);
            for Input { rid, view, stopped_labels } in db.inputs(&view.branch, unseen)? {
                if let Some(from) = self.reach(&rid, Side::Upstream, distance) {
                    self.link(from, to, stopped_labels);
                    queue.extend(view.map(|view| (from, view, distance + 1)));
                }
            }
        }
        Ok(())
    }

    fn add_downstream(&mut self, db: &mut Db<'_>, of: &Rid) -> Result<()> {
        let (mut queue, mut queued) = (VecDeque::from([(0, of.clone(), 1)]), HashSet::from([0]));
        while let Some((from, rid, distance)) = queue.pop_front() {
            for (made, input) in db.uses(&rid)? {
                if let Some(to) = self.reach(&made, Side::Downstream, distance) {
                    self.link(from, to, input.stopped_labels);
                    queue.extend(queued.insert(to).then_some((to, made, distance + 1)));
                }
            }
        }
        Ok(())
    }
}

/// For each import, query and export, the schedules that start it.
type Starters = HashMap<Rid, Vec<Linked>>;

impl Session<'_, '_> {
    fn linked(&mut self, rid: &Rid) -> Result<Linked> {
        let resource = if self.can_see(rid)? { self.db.resource(rid)? } else { None };
        let (rid, name) = resource.map(|resource| (resource.rid, resource.name)).unzip();
        Ok(Linked { rid, name })
    }

    fn starters(&mut self) -> Result<Starters> {
        let mut starters = Starters::new();
        for schedule in self.db.schedules()? {
            let targets: HashSet<_> =
                self.steps(&schedule.target_rids)?.into_iter().map(|step| step.target_rid).collect();
            let shown = self.can_see(&schedule.rid)?.then_some((schedule.rid, schedule.display_name));
            let (rid, name) = shown.unzip();
            for target in targets {
                starters.entry(target).or_default().push(Linked { rid: rid.clone(), name: name.clone() });
            }
        }
        Ok(starters)
    }

    fn lineage_work(
        &mut self,
        rid: &Rid,
        connection: Option<&Rid>,
        starters: &Starters,
    ) -> Result<LineageWork> {
        let work = self.linked(rid)?;
        if work.rid.is_none() {
            return Ok(LineageWork { work, connection: None, schedules: vec![] });
        }
        let connection = connection.map(|rid| self.linked(rid)).transpose()?;
        Ok(LineageWork { work, connection, schedules: starters.get(rid).cloned().unwrap_or_default() })
    }

    /// Of a dataset that the user may not see, only its place is given.
    fn lineage_dataset(&mut self, node: Node, starters: &Starters) -> Result<LineageDataset> {
        let (dataset, mut queries, mut exports) = (self.linked(&node.rid)?, vec![], vec![]);
        let mut imports = vec![];
        if let Some(rid) = &dataset.rid {
            for import in self.db.imports(Some(rid), None, "", i64::MAX)? {
                imports.push(self.lineage_work(&import.rid, Some(&import.connection_rid), starters)?);
            }
            for query in self.db.queries(Some(rid), "", i64::MAX)? {
                queries.push(self.lineage_work(&query.rid, None, starters)?);
            }
            for export in self.db.exports(Some(rid), None, "", i64::MAX)? {
                exports.push(self.lineage_work(&export.rid, Some(&export.connection_rid), starters)?);
            }
        }
        Ok(LineageDataset { dataset, side: node.side, distance: node.distance, imports, queries, exports })
    }
}

impl App {
    pub fn get_lineage(&self, actor: &Actor, rid: Rid) -> Result<Lineage> {
        self.read(actor, Op::load("getLineage").on("datasetRid", &rid), |s| {
            s.visible(&rid, &[ResourceKind::Dataset, ResourceKind::Stream, ResourceKind::Connection])?;
            let mut graph = Graph::default();
            graph.reach(&rid, Side::Itself, 0);
            graph.add_upstream(s.db, &rid)?;
            graph.add_downstream(s.db, &rid)?;
            let starters = s.starters()?;
            let datasets = graph.nodes.into_iter().map(|node| s.lineage_dataset(node, &starters));
            let edges = graph.edges.into_iter().map(|((from, to), stopped_labels)| LineageEdge {
                from,
                to,
                stopped_labels,
            });
            Ok(Lineage {
                datasets: datasets.collect::<Result<_>>()?,
                edges: edges.collect(),
                truncated: graph.truncated,
            })
        })
    }
}
