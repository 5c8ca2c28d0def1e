//! Lineage from left to right: connections, datasets, exports, and where they send.

use std::collections::HashMap;

use outgate_app::Result;
use outgate_model::decision::Denial;
use outgate_model::ids::Rid;
use outgate_wire::lineage::{Lineage, Linked, Side};
use serde_json::{Value, json};

/// Of datasets, and of exports. The nearest are drawn.
const MOST_DRAWN: usize = 30;
/// What fits in a box, counting a wide character as two.
const NAME_WIDTH: usize = 22;

#[derive(Default)]
struct Grid {
    nodes: Vec<Value>,
    edges: Vec<Value>,
    /// By column, the first row that is free.
    free: HashMap<i64, usize>,
}

fn shortened(name: &str) -> String {
    let mut width = 0;
    let fits = |letter: &char| {
        width += if letter.len_utf8() > 2 { 2 } else { 1 };
        width <= NAME_WIDTH
    };
    let start: String = name.chars().take_while(fits).collect();
    if start == name { start } else { start + "…" }
}

impl Grid {
    fn free_row(&self, column: i64) -> usize {
        self.free.get(&column).copied().unwrap_or_default()
    }

    fn place(&mut self, what: &Linked, column: i64, row: usize) -> usize {
        self.free.insert(column, row + 1);
        let name = what.name.as_deref().map(shortened);
        self.nodes.push(json!({ "rid": what.rid, "name": name, "column": column, "row": row }));
        self.nodes.len() - 1
    }
}

/// An edge's ends are places in `nodes`, whose first is the dataset itself.
pub(crate) fn of(lineage: &Lineage, denials: impl Fn(&Rid) -> Result<Vec<Denial>>) -> Result<Value> {
    let mut nearest: Vec<_> = lineage.datasets.iter().enumerate().collect();
    nearest.sort_by_key(|(_, dataset)| dataset.distance);
    nearest.truncate(MOST_DRAWN);
    let upstream = nearest.iter().filter(|(_, it)| it.side == Side::Upstream).map(|(_, it)| it.distance);
    let middle = upstream.max().unwrap_or_default() as i64;
    let (mut grid, mut drawn, mut exports) = (Grid::default(), HashMap::new(), vec![]);
    for (place, dataset) in nearest {
        let column = middle + dataset.distance as i64 * if dataset.side == Side::Upstream { -1 } else { 1 };
        let node = grid.place(&dataset.dataset, column, grid.free_row(column));
        drawn.insert(place, node);
        exports.extend(dataset.exports.iter().map(|export| (node, column + 1, export)));
    }
    for edge in &lineage.edges {
        if let Some((from, to)) =
            drawn.get(&edge.from).zip(drawn.get(&edge.to)).filter(|(from, to)| from != to)
        {
            grid.edges.push(json!({ "from": from, "to": to, "stopped": edge.stopped_labels }));
        }
    }
    let is_cut = lineage.truncated || lineage.datasets.len().max(exports.len()) > MOST_DRAWN;
    exports.truncate(MOST_DRAWN);
    // From the right, so that the edges of one dataset do not cross those of the next.
    exports.sort_by_key(|(node, column, export)| (-column, *node, export.work.name.clone()));
    for (dataset, column, export) in exports {
        let row = grid.free_row(column).max(grid.free_row(column + 1));
        let node = grid.place(&export.work, column, row);
        grid.edges.push(json!({ "from": dataset, "to": node }));
        if let Some((rid, connection)) = export.work.rid.as_ref().zip(export.connection.as_ref()) {
            let end = grid.place(connection, column + 1, row);
            grid.edges.push(json!({ "from": node, "to": end, "denials": denials(rid)? }));
        }
    }
    let (columns, rows) = (grid.free.keys().max().map(|last| last + 1), grid.free.values().max());
    Ok(json!({ "nodes": grid.nodes, "edges": grid.edges, "columns": columns, "rows": rows, "isCut": is_cut }))
}
