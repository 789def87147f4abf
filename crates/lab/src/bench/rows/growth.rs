//! Whether calls slow down as the data grows: the same cluster on much data and on less.

use std::rc::Rc;

use anyhow::Result;

use super::whole::Deployed;
use super::{CALL_RATE, CALLS, NODES, import};
use crate::bench::contest::measure;
use crate::bench::dice::Draw;
use crate::bench::graph::{Degrees, Graph, Type};
use crate::bench::report::{Figures, Row};
use crate::bench::setting::Setting;
use crate::bench::workload::Workload;

/// No call may take more than twice as long.
const TARGET: f64 = 0.5;
/// The older half of such a list is beyond what a cache holds, so its pages cost a query.
const DEEP_LIST: usize = 12_500;

pub async fn of_data(setting: &Setting) -> Result<Vec<Row>> {
    let sizes = [setting.scaled(3 * NODES), setting.scaled(3 * NODES) / 10];
    let graphs = sizes.map(|nodes| {
        let mut graph = Graph::generate(Degrees::Tao, nodes);
        graph.push(0, DEEP_LIST);
        graph
    });
    let mut rows = compare(setting, "growth", graphs, |dice| dice.tao_read()).await?;

    let nodes = setting.scaled(import::NODES);
    let graphs = [nodes, nodes / 10].map(|nodes| Graph::generate(import::DEGREES, nodes));
    let mut systems = vec![Figures::default(); 2];
    for _ in 0..setting.runs {
        for (graph, figures) in graphs.iter().zip(&mut systems) {
            let (speed, checked) = import::import(setting, graph).await?;
            figures.add_run(&name(graph), speed, checked);
        }
    }
    rows.push(Row::new("growth-import", import::UNIT, TARGET, systems));
    Ok(rows)
}

pub async fn of_a_list(setting: &Setting) -> Result<Vec<Row>> {
    let graphs = [setting.scaled(1_000_000).max(DEEP_LIST), DEEP_LIST];
    let graphs = graphs.map(|edges| Graph::generate(Degrees::Exactly(edges), 1));
    compare(setting, "long-list", graphs, |dice| dice.first_page()).await
}

fn name(graph: &Graph) -> String {
    format!("{} edges", graph.edges().count())
}

/// Times lone hits, pages and writes on the larger graph and on the smaller.
async fn compare(
    setting: &Setting,
    prefix: &str,
    graphs: [Graph; 2],
    hit: Draw,
) -> Result<Vec<Row>> {
    let mut clusters = Vec::new();
    for graph in graphs.map(Rc::new) {
        clusters.push((Deployed::start(setting, &graph, Type::Viewed).await?, graph));
    }
    // Writes come last, since only what has not been written can be checked.
    let jobs: [(&str, Draw, usize); _] = [
        ("hit", hit, setting.scaled(CALLS / 4)),
        ("page", |dice| dice.deep_page(), setting.scaled(CALLS / 4)),
        ("write", |dice| dice.add_anywhere(), setting.distinct_writes() / 10),
    ];
    let mut rows = Vec::new();
    for (job, draw, calls) in jobs {
        let mut contenders = Vec::new();
        for (deployed, graph) in &clusters {
            let workload = Workload::new(graph, Type::Viewed, calls, draw);
            contenders
                .push(deployed.contender(setting, &name(graph), &workload, job == "hit").await?);
        }
        let systems = measure(setting, None, 1, &contenders).await?;
        rows.push(Row::new(format!("{prefix}-{job}"), CALL_RATE, TARGET, systems));
    }
    Ok(rows)
}
