//! Finds changed rows in MariaDB's or MySQL's binary log.
//!
//! The log is written before the transaction commits, so an event can arrive while other connections
//! still see the old row. Keys are handed on only once they are visible, and a fresh start begins from
//! a visible position, so that whatever the first sweep cannot see is still ahead in the log.
//!
//! Whatever cannot be accounted for row by row calls for a sweep: a statement, a schema change, an
//! unknown event, a log that has been purged.

mod bytes;
mod check;
pub(crate) mod keys;
mod position;
pub(crate) mod rows;
mod visibility;
pub(crate) mod watch;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use check::check;
pub use check::check_log;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use keys::Part;
use mysql_async::binlog::events::Event;
use mysql_async::{BinlogStream, BinlogStreamRequest};
use onefold_model::{Database, Fault, Micros, Result, TableSource, key};
use position::Position;
use rows::Form;
use visibility::{end_of_commits, visible_position, wait_until_visible};
use watch::{Found, Watch};

use super::Mysql;
use super::faults::fault;
use crate::detect::{Detected, Detector, KEYS_AT_ONCE, NO_POSITION, gap};
use crate::plan::Plan;
use crate::server::{self, Access, Server};

const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const CANNOT_READ_LOG: u16 = 1236;
const GRANT: &str = "Run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO <user>";

/// Heartbeats every 5 s, MariaDB's own events as they are, and patience while a first load runs.
const STREAM_SESSION: &str = "SET @master_heartbeat_period = 5000000000, @source_heartbeat_period = 5000000000, \
    @source_binlog_checksum = 'ALL', @mariadb_slave_capability = 4, net_write_timeout = 86400";

pub struct Binlog {
    source: TableSource,
    server: Mysql,
    stream: BinlogStream,
    watch: Watch,
    sees_everything: bool,
    /// The last place passed from which the stream can be resumed.
    position: Position,
    /// What was found is visible once the visible position is past this.
    found_after: (u64, u64),
    found: Found,
    /// The end of the compressed transaction whose events are being received.
    compressed_until: Option<u64>,
    goal: Option<(u64, u64)>,
    last_heard: Instant,
    last_event_time: Micros,
}

impl Binlog {
    pub async fn open(source: &TableSource, position: &str) -> Result<Self> {
        let mut server = connect(source).await?;
        let plan = Plan::make(&mut server, source).await?;
        let sees_everything = check(&mut server, &plan).await?.accept(source)?;
        let saved: Option<Position> = serde_json::from_str(position).ok();
        let resumed = match &saved {
            Some(saved) => follow(source, saved).await?,
            None => None,
        };
        let why = || if saved.is_some() { gap("the log is gone from the server") } else { NO_POSITION };
        let sweep = resumed.is_none().then(why);
        let (stream, position) = match resumed {
            Some(resumed) => resumed,
            None => {
                let started = follow(source, &visible_position(&mut server).await?).await?;
                started.ok_or_else(|| Fault::outage("its log cannot be read").at(server::place(source)))?
            }
        };
        Ok(Self {
            source: source.clone(),
            server,
            stream,
            watch: Watch::new(plan),
            sees_everything,
            position,
            found_after: (0, 0),
            found: Found { sweep, ..Found::default() },
            compressed_until: None,
            goal: None,
            last_heard: Instant::now(),
            last_event_time: 0,
        })
    }

    fn absorb(&mut self, item: Option<mysql_async::Result<Event>>) -> Result<()> {
        let event =
            item.ok_or_else(|| Fault::outage("it closed the log")).and_then(|event| event.map_err(fault));
        let event = event.map_err(|fault| fault.at(server::place(&self.source)))?;
        let (header, body, found) = (event.header(), event.data(), &mut self.found);
        let (before, had_sweep) = (found.len(), found.sweep.take());
        let mut is_resumable = true;
        let mut end = u64::from(header.log_pos());
        match header.event_type_raw() {
            // The driver unpacks a compressed transaction. Its events have no positions of their own.
            40 => self.compressed_until = Some(end),
            16 | 38 => end = self.compressed_until.take().unwrap_or(end),
            27 | 33 | 34 | 41 | 42 if self.compressed_until.is_some() => {
                found.sweep = Some("a compressed transaction cannot be read");
                end = self.compressed_until.take().unwrap_or(end);
            }
            kind if let Some(form) = Form::of(kind) => {
                self.watch.rows(body, form, found);
                is_resumable = false;
            }
            19 => {
                self.watch.table_map(body, found);
                is_resumable = false;
            }
            2 => self.watch.statement(body, false, found),
            165 => self.watch.statement(body, true, found),
            // A rotation gives the next file, and that file's first event says where it came from.
            4 => {
                if let Some((offset, file)) = body.split_at_checked(8) {
                    let (file, offset) =
                        (String::from_utf8_lossy(file).into_owned(), bytes::little_endian(offset));
                    self.position = Position { file, offset, origin: None };
                }
                is_resumable = false;
            }
            15 => self.position.origin = Some((header.server_id(), header.timestamp())),
            // Heartbeats, and the texts of statements whose rows follow.
            27 | 41 | 29 | 160 => is_resumable = false,
            // Commits, GTIDs, checkpoints, and the settings of a statement that follows.
            3 | 5 | 13 | 14 | 28 | 33..=37 | 42 | 161..=164 => {}
            _ => found.sweep = Some("the log holds an event of an unknown kind"),
        }
        let is_new = found.sweep.is_some();
        found.sweep = found.sweep.or(had_sweep);
        if is_new || found.len() > before {
            self.found_after = self.position.rank();
            self.last_event_time = Micros::from(header.timestamp()) * 1_000_000;
        }
        if is_resumable && self.compressed_until.is_none() {
            self.watch.end_statement();
            self.position.offset = self.position.offset.max(end);
        }
        Ok(())
    }

    fn has_reached_goal(&self) -> bool {
        self.goal.is_none_or(|goal| self.position.rank() >= goal)
    }

    async fn texts(&mut self, mut keys: Vec<Vec<Part>>) -> Result<Vec<String>> {
        let mut foreign: Vec<&mut Part> =
            keys.iter_mut().flatten().filter(|part| matches!(part, Part::Sql(_))).collect();
        let inner = |(Part::Sql(text) | Part::Text(text)): &mut Part| std::mem::take(text);
        for parts in foreign.chunks_mut(500) {
            let sql = format!("SELECT {}", parts.iter_mut().map(|part| inner(part)).join(", "));
            let grid = self.server.run(&sql).await?;
            parts
                .iter_mut()
                .zip(grid.row(0))
                .for_each(|(part, text)| **part = Part::Text(text.unwrap_or_default().into()));
        }
        let text = |parts: &mut Vec<Part>| match &mut parts[..] {
            [only] => inner(only),
            parts => key::join(&parts.iter_mut().map(inner).collect_vec()).into_owned(),
        };
        Ok(keys.iter_mut().map(text).collect())
    }
}

#[async_trait]
impl Detector for Binlog {
    fn sees_everything(&self) -> bool {
        self.sees_everything
    }

    async fn ready(&mut self) -> Result<()> {
        while self.found.len() == 0 && !(self.goal.is_some() && self.has_reached_goal()) {
            let item = self.stream.next().await;
            self.last_heard = Instant::now();
            self.absorb(item)?;
        }
        Ok(())
    }

    async fn take(&mut self) -> Result<Detected> {
        let mut events = 0;
        // Events after a schema change wait until the table is described again.
        while self.found.len() < KEYS_AT_ONCE && events < 10 * KEYS_AT_ONCE && !self.found.is_reshaped {
            let Some(item) = tokio::task::unconstrained(self.stream.next()).now_or_never() else { break };
            self.absorb(item)?;
            events += 1;
        }
        if events > 0 {
            self.last_heard = Instant::now();
        } else if self.found.len() == 0 && self.last_heard.elapsed() > SILENCE_LIMIT {
            return Err(Fault::outage("its log has fallen silent").at(server::place(&self.source)));
        }
        let found = std::mem::take(&mut self.found);
        if !found.keys.is_empty() || found.sweep.is_some() {
            wait_until_visible(&mut self.server, self.found_after).await?;
        }
        if found.is_reshaped {
            self.watch.plan = Plan::make(&mut self.server, &self.source).await?;
            self.sees_everything &= !self.watch.plan.tables.iter().any(|table| table.shape.changes_unlogged);
        }
        let mut detected = Detected {
            sweep: found.sweep,
            position: serde_json::json!(self.position).to_string(),
            reached_goal: self.has_reached_goal(),
            behind_since: (found.len() >= KEYS_AT_ONCE).then_some(self.last_event_time),
            ..Detected::default()
        };
        self.goal.take_if(|_| detected.reached_goal);
        let (tables, keys): (Vec<usize>, _) = found.keys.into_iter().unzip();
        for (table, key) in tables.into_iter().zip(self.texts(keys).await?) {
            detected.add(table, key);
        }
        let (keys, ids): (_, Vec<_>) = found.backrefs.into_iter().unzip();
        detected.backrefs = self.texts(keys).await?.into_iter().zip(ids).collect();
        Ok(detected)
    }

    async fn set_goal(&mut self) -> Result<()> {
        self.goal = Some(end_of_commits(&mut self.server).await?.rank());
        Ok(())
    }
}

async fn connect(source: &TableSource) -> Result<Mysql> {
    match &source.origin.database {
        Database::Mysql(url) => Mysql::connect(url, server::place(source), Access::Read).await,
        _ => Err(Fault::setup("only MySQL and MariaDB have a binlog")),
    }
}

/// Starts the stream, or gives `None` if the server no longer has that place in its log.
async fn follow(source: &TableSource, from: &Position) -> Result<Option<(BinlogStream, Position)>> {
    let mut server = connect(source).await?;
    server.run(STREAM_SESSION).await?;
    let sorted = |error| fault(error).advise(GRANT).at(server::place(source));
    // The server drops a replica when another comes with the same id.
    let request = BinlogStreamRequest::new(rand::random_range(1 << 31..u32::MAX));
    let request = request.with_filename(from.file.as_bytes()).with_pos(from.offset);
    let mut stream = server.connection.get_binlog_stream(request).await.map_err(sorted)?;
    loop {
        match tokio::time::timeout(SILENCE_LIMIT, stream.next()).await.ok().flatten() {
            Some(Ok(event)) if event.header().event_type_raw() == 15 => {
                let origin = Some((event.header().server_id(), event.header().timestamp()));
                let is_same_file = from.origin.is_none() || from.origin == origin;
                return Ok(is_same_file.then(|| (stream, Position { origin, ..from.clone() })));
            }
            Some(Ok(_)) => {}
            Some(Err(mysql_async::Error::Server(error))) if error.code == CANNOT_READ_LOG => return Ok(None),
            Some(Err(error)) => return Err(sorted(error)),
            None => return Err(Fault::outage("it closed the log").at(server::place(source))),
        }
    }
}
