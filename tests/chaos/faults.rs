//! What can be done to the services and to servers of the test's own.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rustix::process::Signal;

use crate::harness::{Db, Moment, OwnServer, Proxy, Scratch, World, setups};

const SERVICES: [&str; 3] = ["agent", "transformer", "subscriber"];
const DATABASES: [Server; 3] = [Server::Bank, Server::Lender, Server::Store];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    Bank,
    Lender,
    Store,
    Broker,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill(&'static str),
    Freeze(&'static str),
    FreezeUntilReplaced(&'static str),
    Restart(Server),
    Crash(Server),
    WipeBroker,
    HangUpAtCommit(Server, Moment),
}

/// By default, each of the quicker faults once. A longer run deals every fault in turn.
pub fn deal(count: Option<usize>, rng: &mut StdRng) -> Vec<Fault> {
    let mut deck = vec![Fault::Crash(Server::Broker)];
    deck.extend([Fault::Kill, Fault::Freeze].into_iter().flat_map(|fault| SERVICES.map(fault)));
    deck.extend(DATABASES.map(Fault::Restart));
    for moment in [Moment::BeforeRequest, Moment::BeforeReply] {
        deck.extend(DATABASES.map(|server| Fault::HangUpAtCommit(server, moment)));
    }
    if count.is_some() {
        deck.extend(SERVICES.map(Fault::FreezeUntilReplaced));
        deck.extend(DATABASES.map(Fault::Crash));
    }
    let others = count.map_or(deck.len(), |count| count.saturating_sub(1));
    let mut faults: Vec<Fault> = deck.into_iter().cycle().take(others).chain([Fault::WipeBroker]).collect();
    faults.shuffle(rng);
    faults
}

/// Its fields are dropped in this order.
pub struct Site {
    pub world: World,
    _store: Scratch,
    /// These and `servers` are in the order of [`Server`].
    proxies: [Proxy; 3],
    servers: [OwnServer; 4],
}

impl Site {
    pub fn new(capture: &'static str) -> Self {
        let starts = ["mariadb", "postgres", "postgres", "rabbitmq"]
            .map(|kind| std::thread::spawn(move || OwnServer::new(kind)))
            .map(|start| start.join());
        let servers = starts.map(Result::unwrap);
        let url = |kind: &str| servers.iter().find(|server| server.kind() == kind).unwrap().url.clone();
        let (mut world, store) = (World::on(setups::servers(), url), Scratch::new(&servers[2].url));
        (world.store, world.store_url) = (Db::new(&store.url), store.url.clone());
        for (source, note) in [(&mut world.bank, "bank_note"), (&mut world.lender, "lender_note")] {
            source.capture = capture;
            source.never_sweep();
            source.db.run(&format!("ALTER TABLE client ADD COLUMN {note} TEXT"));
            source.fields.push((note, note.into()));
            world.fields.push((note, "{ type = 'text', match = false }".into()));
        }
        let proxies =
            [&mut world.bank.url, &mut world.lender.url, &mut world.store_url].map(Proxy::intercept);
        Self { world, _store: store, proxies, servers }
    }

    /// Brings a fault about, lets the applications write on in `meanwhile`, and ends it.
    pub fn inflict(&mut self, fault: Fault, meanwhile: impl Fn(&World)) {
        let world = &mut self.world;
        let outage = |server: Server, end: fn(&OwnServer)| {
            end(&self.servers[server as usize]);
            meanwhile(world);
            self.servers[server as usize].start();
        };
        match fault {
            Fault::Restart(server) => outage(server, OwnServer::stop),
            Fault::Crash(server) => outage(server, OwnServer::kill),
            Fault::WipeBroker => outage(Server::Broker, OwnServer::wipe),
            Fault::Kill(service) => {
                world.kill_service(service);
                meanwhile(world);
                world.start();
            }
            Fault::Freeze(service) => {
                world.service(service).signal(Signal::STOP);
                meanwhile(world);
                world.service(service).signal(Signal::CONT);
            }
            Fault::FreezeUntilReplaced(service) => {
                world.service(service).signal(Signal::STOP);
                world.start_service(service);
                await_flow(world);
                world.service(service).signal(Signal::CONT);
                meanwhile(world);
                let woken = world.services.iter().position(|process| process.name == service).unwrap();
                assert_eq!(world.services.remove(woken).status(), None, "the woken {service} gave up");
            }
            Fault::HangUpAtCommit(server, moment) => {
                let proxy = &self.proxies[server as usize];
                let before = proxy.hang_ups();
                // A write to PostgreSQL is one statement, which commits by itself.
                proxy.hang_up_on([";COMMIT", "UPDATE", "COMMIT"][server as usize], moment);
                world.until("a commit is cut off", || proxy.hang_ups() > before);
            }
        }
    }
}

/// Waits until a later batch of each source is committed, and the outbox has moved on from where it was.
pub fn await_flow(world: &World) {
    world.store.disconnect();
    let progress = || {
        world.store.column("SELECT name || epoch || '.' || sequence FROM onefold_sources WHERE sequence > 0")
    };
    let before = progress();
    world.until("changes flow", || progress().iter().filter(|now| !before.contains(now)).count() == 2);
    let last = world.store.value("SELECT coalesce(max(sequence), 0) FROM onefold_outbox").unwrap();
    world.until("ids flow", || world.store.count(&format!("onefold_outbox WHERE sequence <= {last}")) == 0);
}
