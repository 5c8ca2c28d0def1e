//! Works out where things go in the pictures that templates draw as SVG.

pub(crate) mod chart;
pub(crate) mod graph;
