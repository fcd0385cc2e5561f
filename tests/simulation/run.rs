//! One run: a first load and a round of edits, with services that start again whenever they crash.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use onefold_bus::Bus;
use onefold_model::{Config, Fault, Result};
use onefold_operate::wait::until_quiet;
use onefold_runtime::Simulation;
use onefold_store::Store;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::bus::Unreliable;
use super::faults::Faults;
use super::script::Script;
use crate::harness::setups::{self, Setup};
use crate::harness::{Dialect, TIMEOUT, World};

/// The most faults in the first load, and in the round of edits.
const FAULTS: [usize; 2] = [2, 5];
const SPEED: u32 = 10;
const TICK: Duration = Duration::from_millis(10);

/// A line for each fact about the store and the sources.
pub type State = BTreeSet<String>;

/// Gives the state at the end of each round.
pub fn simulate(script: u64, faults: &Faults) -> Result<Vec<State>, String> {
    // Triggers see every change, so no sweep comes to cover up a loss.
    let mut world =
        World::in_memory(Setup { lender: (Dialect::Sqlite, "trigger"), ..setups::sqlite_trigger() });
    for source in [&mut world.bank, &mut world.lender] {
        source.never_sweep();
        source.settings += "poll_every = '20ms'\n";
        source.db.run("PRAGMA journal_mode = WAL");
    }
    let config =
        Arc::new(Config::parse(&world.config(), &world.dir().join("onefold.toml"), &|_| None).unwrap());
    let (mut script, store) = (Script::begin(&world, script), Store::new(config.store.clone()));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    faults.allow(FAULTS[0]);
    let mut services = runtime.block_on(async { start(&config, &store, faults) });

    let (mut states, mut last_loaded_id) = (vec![], None);
    for (round, most_faults) in FAULTS.into_iter().enumerate() {
        if round > 0 {
            faults.allow(most_faults);
            script.play_round(|| std::thread::sleep(TICK));
        }
        runtime.block_on(async {
            tokio::select! {
                quiet = until_quiet(&config, &store) => quiet.map_err(|fault| fault.to_string()),
                Some(ended) = services.join_next() => Err(format!("a service gave up: {ended:?}")),
                () = tokio::time::sleep(TIMEOUT) => Err(format!("round {round} never ends")),
            }
        })?;
        states.push(state(&world, *last_loaded_id.get_or_insert_with(|| world.count(""))));
    }
    runtime.block_on(services.shutdown());
    Ok(states)
}

fn start(config: &Arc<Config>, store: &Store, faults: &Faults) -> JoinSet<Fault> {
    let bus: Arc<dyn Bus> = Arc::new(Unreliable::new(faults.clone()));
    let mut services = JoinSet::new();
    for source in &config.sources {
        let parts = (source.clone(), store.clone(), bus.clone());
        services.spawn(keep_running("agent", faults.clone(), parts.clone(), |(source, store, bus)| {
            onefold_agent::run(source, store, bus)
        }));
        services.spawn(keep_running("subscriber", faults.clone(), parts, |(source, store, bus)| {
            onefold_subscriber::run(source.as_table().unwrap(), store, bus)
        }));
    }
    let parts = (config.clone(), store.clone(), bus);
    services.spawn(keep_running("transformer", faults.clone(), parts, |(config, store, bus)| async move {
        onefold_transformer::run(&config, &config.entities[0].name, store, bus).await
    }));
    services
}

/// A crash drops the service where it stands, with its memory, its connections and its lease.
async fn keep_running<P: Clone, F: Future<Output = Result<Infallible>>>(
    name: &'static str,
    faults: Faults,
    parts: P,
    service: fn(P) -> F,
) -> Fault {
    loop {
        let crash = Arc::new(Notify::new());
        let (faults, alarm) = (faults.clone(), crash.clone());
        let crashes_at = Box::new(move |point| {
            faults.draw(&format!("{name} crashes"), &[point]).inspect(|_| alarm.notify_one()).is_some()
        });
        let service = Box::pin(service(parts.clone()));
        tokio::select! {
            Err(fault) = Simulation { speed: SPEED, crashes_at }.run(service) => return fault,
            () = crash.notified() => {}
        }
    }
}

/// Ids after the first load's are handed out in order of arrival, so their first rows stand for them.
fn state(world: &World, last_loaded_id: usize) -> State {
    let (entity, fields) = (&world.entity, world.fields.iter().map(|(field, _)| field).join(", "));
    let first_row = format!("SELECT min(source || key) FROM {entity}_links l WHERE l.id = g.id");
    let party = format!("CASE WHEN id <= {last_loaded_id} THEN id ELSE ({first_row}) END");
    let mut state = State::new();
    for sql in [
        format!("SELECT 'golden', {party}, {fields} FROM {entity} g"),
        format!("SELECT 'link', source, key, {party} FROM {entity}_links g"),
        format!(
            "SELECT 'redirect', old_id, {party} FROM {entity}_redirects g WHERE old_id <= {last_loaded_id}"
        ),
        "SELECT 'rows', name, records FROM onefold_sources".into(),
        "SELECT 'parked', reason FROM onefold_parked".into(),
    ] {
        state.extend(world.store.rows(&sql).iter().map(|row| row.iter().flatten().join(" | ")));
    }
    for source in [&world.bank, &world.lender] {
        let links = format!("SELECT key, id FROM {entity}_links WHERE source = '{}'", source.name);
        let links = world.store.rows(&links);
        for row in source.db.rows("SELECT id, golden_id FROM client") {
            state.insert(format!("{} {:?} carries its id: {}", source.name, row[0], links.contains(&row)));
        }
    }
    state
}
