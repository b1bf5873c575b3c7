//! Our side of the clustering rows of run.py. Clustering is not in the library's public API, so
//! this is compiled from its sources.
//!
//! usage: cluster finch|neighbours FILE DIMENSION, where FILE holds rows of little-endian f32

#![allow(dead_code, reason = "the library uses more of these modules")]

#[path = "../../src/cluster/finch.rs"]
mod finch;
#[path = "../../src/cluster/neighbours.rs"]
mod neighbours;
#[path = "../../src/cluster/pca.rs"]
mod pca;
#[path = "../../src/cluster/points.rs"]
mod points;

use std::{error::Error, fs, io, time::Instant};

use points::{Points, dot};
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, work, path, dimension] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: cluster finch|neighbours FILE DIMENSION".into());
    };
    let values = fs::read(path)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let points = pca::principal_components(&Points::new(values, dimension.parse()?));
    let found = match work.as_str() {
        "finch" => finch::finch(&points).into_iter().map(|level| level.cluster_of).collect(),
        _ => both_searches(&points.normalised()),
    };
    Ok(serde_json::to_writer(io::stdout().lock(), &found)?)
}

fn both_searches(units: &Points) -> Value {
    let [(exact, exact_seconds), (graph, graph_seconds)] =
        [neighbours::exactly, neighbours::by_graph].map(|search| {
            let started = Instant::now();
            (search(units), started.elapsed().as_secs_f64())
        });
    let agreeing = exact.iter().zip(graph).filter(|(exact, graph)| exact.0 == graph.0).count();
    json!({
        "components": units.dimension(),
        "exact": exact_seconds,
        "graph": graph_seconds,
        "recall": agreeing as f64 / units.len() as f64,
    })
}
