//! Whole systems against the database directly. Nothing is pinned: all share all the cores.

use std::rc::Rc;

use anyhow::Result;

use super::{CALLS, NODES};
use crate::Scratch;
use crate::bench::contest::{Contender, measure};
use crate::bench::graph::{Degrees, Graph, Type};
use crate::bench::load::{Driver, Load, Pace};
use crate::bench::report::Figures;
use crate::bench::setting::Setting;
use crate::bench::systems::direct::{Direct, analyse};
use crate::bench::systems::ours::{self, Ours};
use crate::bench::workload::Workload;

const IN_FLIGHT: usize = 256;
/// The numbers of connections to the database that are tried, to find the best.
const CONCURRENCIES: [usize; 4] = [2, 8, 24, 64];

/// A cluster with its defaults, on a database of its own that holds a graph.
pub struct Deployed {
    pub ours: Rc<Ours>,
    pub database: Scratch,
}

impl Deployed {
    pub async fn start(setting: &Setting, graph: &Graph, atype: Type) -> Result<Deployed> {
        let database = setting.scratch().await?;
        let ours = Ours::start(Ours::on(&database, None), setting.connections).await?;
        ours.store(graph, atype).await?;
        analyse(&database).await?;
        Ok(Deployed { ours: Rc::new(ours), database })
    }

    /// The cluster under `workload`, with all that it reads cached if `warm`.
    pub async fn contender(
        &self,
        setting: &Setting,
        name: &str,
        workload: &Rc<Workload>,
        warm: bool,
    ) -> Result<Contender> {
        let load = Load::new(self.ours.clone(), workload);
        if warm {
            load.warm().await?;
        }
        Ok(Contender::new(name, load, setting.with_database(self.ours.processes())))
    }
}

/// Leaves `database` with the number of connections at which `driver` goes fastest, and returns it.
pub async fn tune(
    setting: &Setting,
    database: &Direct,
    driver: &impl Driver,
    in_flight: usize,
) -> Result<usize> {
    let mut best = (0.0, 1);
    for connections in CONCURRENCIES {
        database.use_connections(connections).await?;
        // The first calls on a connection prepare its statements.
        driver.run(in_flight, Pace::FlatOut, setting.run_time / 6).await?;
        let run = driver.run(in_flight, Pace::FlatOut, setting.run_time / 3).await?;
        if run.per_second() > best.0 {
            best = (run.per_second(), connections);
        }
    }
    database.use_connections(best.1).await?;
    Ok(best.1)
}

async fn against_direct(
    setting: &Setting,
    stored: &Graph,
    workload: &Rc<Workload>,
) -> Result<Vec<Figures>> {
    let direct =
        Load::new(Direct::start(setting.scratch().await?, stored, workload.atype).await?, workload);
    direct.warm().await?;
    let connections = tune(setting, &direct.system, &direct, IN_FLIGHT).await?;
    let name = format!("{}, {connections} connections", direct.system.product());
    let deployed = Deployed::start(setting, stored, workload.atype).await?;
    let ours = deployed.contender(setting, ours::NAME, workload, true).await?;
    measure(
        setting,
        None,
        IN_FLIGHT,
        &[ours, Contender::new(name, direct, setting.with_database([]))],
    )
    .await
}

pub async fn linkbench(setting: &Setting) -> Result<Vec<Figures>> {
    let graph = setting.graph(Degrees::LinkBench, NODES);
    let workload =
        Workload::new(&graph, Type::Viewed, setting.scaled(CALLS), |dice| dice.linkbench_call());
    against_direct(setting, &graph, &workload).await
}

/// New edges with inverses, spread evenly over so many empty lists.
fn adds(setting: &Setting, lists: usize) -> Rc<Workload> {
    let graph = Rc::new(Graph::generate(Degrees::Exactly(0), lists));
    Workload::new(&graph, Type::Follows, setting.distinct_writes(), |dice| dice.add_anywhere())
}

pub async fn writes(setting: &Setting, lists: usize) -> Result<Vec<Figures>> {
    against_direct(setting, &Graph::default(), &adds(setting, lists)).await
}

/// Ours and a plain transaction, and then the same write as one statement, if there is one.
pub async fn lone_writes(setting: &Setting) -> Result<(Vec<Figures>, Vec<Figures>)> {
    let (workload, empty) = (adds(setting, NODES), Graph::default());
    let deployed = Deployed::start(setting, &empty, workload.atype).await?;
    let mut contenders = vec![deployed.contender(setting, ours::NAME, &workload, false).await?];
    for (plain, form) in [(true, "a transaction"), (false, "one statement")] {
        let mut direct = Direct::start(setting.scratch().await?, &empty, workload.atype).await?;
        direct.plain = plain;
        if plain || direct.has_one_statement_writes() {
            let name = format!("{}, {form}", direct.product());
            contenders.push(Contender::new(
                name,
                Load::new(direct, &workload),
                setting.with_database([]),
            ));
        }
    }
    let mut figures = measure(setting, None, 1, &contenders).await?;
    let one_statement = figures.split_off(2);
    Ok((figures, one_statement))
}
