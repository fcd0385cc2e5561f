//! Starts the long-running services, and stops them on a signal.
//!
//! Stopping is simply dropping them: an open transaction rolls back, its batches stay unacknowledged,
//! and the leases end with their connections.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use onefold_api::WhenTaken;
use onefold_bus::{Bus, InProcess, RabbitMq};
use onefold_model::{Config, Fault, Source};
use onefold_operate::monitor::Monitor;
use onefold_runtime::{Retry, unless_away};
use onefold_store::{Role, Store};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tracing::{Instrument, error_span};

const WATCH_EVERY: Duration = Duration::from_secs(1);

type Tasks = JoinSet<Result<Infallible, Fault>>;

pub struct Services {
    config: Arc<Config>,
    store: Store,
    bus: Arc<dyn Bus>,
    monitor: Option<SocketAddr>,
}

fn is_chosen(names: &[String], name: &str) -> bool {
    names.is_empty() || names.iter().any(|chosen| chosen == name)
}

/// The named sources, or all of them.
pub fn chosen_sources<'a>(config: &'a Config, names: &[String]) -> Result<Vec<&'a Source>> {
    names.iter().try_for_each(|name| config.source(name).map(drop))?;
    Ok(config.sources.iter().filter(|source| is_chosen(names, &source.name)).collect())
}

/// The named entities, or all of them.
pub fn chosen_entities<'a>(config: &'a Config, names: &[String]) -> Result<Vec<&'a str>> {
    names.iter().try_for_each(|name| config.entity(name).map(drop))?;
    let all = config.entities.iter().map(|entity| &entity.name);
    Ok(all.filter(|name| is_chosen(names, name)).map(String::as_str).collect())
}

fn bus(config: &Config) -> Arc<dyn Bus> {
    match config.brokers.is_empty() {
        true => Arc::new(InProcess::default()),
        false => Arc::new(RabbitMq::new(config.brokers.clone())),
    }
}

impl Services {
    pub fn new(config: Config) -> Self {
        Self {
            store: Store::new(config.store.clone()),
            bus: bus(&config),
            config: Arc::new(config),
            monitor: None,
        }
    }

    pub fn monitored_on(self, monitor: Option<SocketAddr>) -> Self {
        Self { monitor, ..self }
    }

    /// Those of the whole loop.
    fn roles(&self) -> Vec<Role<'_>> {
        let mut roles = Vec::new();
        for source in &self.config.sources {
            roles.extend([Role::Agent(&source.name), Role::Transformer(&source.entity)]);
            roles.extend(source.takes_backrefs().then_some(Role::Subscriber(&source.name)));
        }
        roles
    }

    pub async fn run_all(mut self, once: bool, no_write: bool) -> Result<()> {
        if no_write {
            Arc::make_mut(&mut self.config).sources.iter_mut().for_each(Source::make_read_only);
        }
        let caught_up = async {
            if !once {
                std::future::pending::<()>().await;
            }
            onefold_operate::wait::until_quiet(&self.config, &self.store).await
        };
        let mut api = Tasks::new();
        if !once {
            self.api(&mut api, |_| true, WhenTaken::Wait);
        }
        tokio::select! {
            Err(fault) = first_failure(api) => Err(fault.into()),
            outcome = self.until_signal(self.all(), |_| true) => match outcome {
                Ok(()) if once => bail!("stopped before it had caught up"),
                outcome => outcome,
            },
            outcome = caught_up => Ok(outcome?),
        }
    }

    async fn all(&self) -> Result<Infallible, Fault> {
        let start = || {
            let mut tasks = Tasks::new();
            self.config.entities.iter().for_each(|entity| self.transformer(&mut tasks, &entity.name));
            self.config.sources.iter().for_each(|source| self.agent(&mut tasks, source));
            self.config.sources.iter().for_each(|source| self.subscriber(&mut tasks, source));
            first_failure(tasks)
        };
        match self.bus.is_shared() {
            true => start().await,
            // Two processes cannot share out the roles over a bus that only one of them can hear.
            false => self.store.serve(Role::Loop, &Retry::default(), |_| start()).await,
        }
    }

    /// Does work that needs every service. For those that are not running, this process stands in.
    pub async fn standing_in<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.unless_running(&self.roles(), self.all(), work).await
    }

    /// Only an entity's transformer writes to it. If none is running, this process stands in.
    pub async fn with_transformer<T>(
        &self,
        entity: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stand_in = async {
            let mut tasks = Tasks::new();
            self.transformer(&mut tasks, entity);
            first_failure(tasks).await
        };
        self.unless_running(&[Role::Transformer(entity)], stand_in, work).await
    }

    async fn unless_running<T>(
        &self,
        roles: &[Role<'_>],
        stand_ins: impl Future<Output = Result<Infallible, Fault>>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // The roles are watched throughout, since their holders may be stopped meanwhile.
        let when_needed = async {
            let mut session = self.store.connect().await?;
            'watch: loop {
                for &role in roles {
                    if self.store.report(&mut session, role).await?.is_none() {
                        break 'watch;
                    }
                }
                tokio::time::sleep(WATCH_EVERY).await;
            }
            drop(session);
            stand_ins.await
        };
        tokio::select! {
            Err(fault) = when_needed => Err(fault.into()),
            outcome = work => outcome,
        }
    }

    pub async fn run_agents(self, names: &[String]) -> Result<()> {
        let mut tasks = self.alone("agent")?;
        chosen_sources(&self.config, names)?.into_iter().for_each(|source| self.agent(&mut tasks, source));
        self.until_signal(
            first_failure(tasks),
            |role| matches!(role, Role::Agent(name) if is_chosen(names, name)),
        )
        .await
    }

    pub async fn run_transformers(self, names: &[String]) -> Result<()> {
        let mut tasks = self.alone("transformer")?;
        chosen_entities(&self.config, names)?
            .into_iter()
            .for_each(|entity| self.transformer(&mut tasks, entity));
        self.until_signal(
            first_failure(tasks),
            |role| matches!(role, Role::Transformer(name) if is_chosen(names, name)),
        )
        .await
    }

    pub async fn run_subscribers(self, names: &[String]) -> Result<()> {
        let mut tasks = self.alone("subscriber")?;
        chosen_sources(&self.config, names)?
            .into_iter()
            .for_each(|source| self.subscriber(&mut tasks, source));
        if tasks.is_empty() {
            tracing::warn!("there is nothing to write back: none of these sources has a `backref`");
        }
        self.until_signal(
            first_failure(tasks),
            |role| matches!(role, Role::Subscriber(name) if is_chosen(names, name)),
        )
        .await
    }

    pub async fn run_api(self) -> Result<()> {
        let mut tasks = self.alone("api")?;
        self.api(&mut tasks, |_| false, WhenTaken::Fail);
        self.until_signal(first_failure(tasks), |_| false).await
    }

    fn alone(&self, service: &str) -> Result<Tasks> {
        if !self.bus.is_shared() {
            bail!(
                "`onefold {service}` needs a broker to reach the other services. Add broker = \"amqp://...\" \
                 to the config, or run them all in one process with `onefold run`"
            );
        }
        Ok(Tasks::new())
    }

    fn api(&self, tasks: &mut Tasks, is_own: impl Fn(Role) -> bool, when_taken: WhenTaken) {
        let (config, store, bus) = (self.config.clone(), self.store.clone(), self.bus.clone());
        let run = onefold_api::run(config, store, bus, self.monitor(is_own), when_taken);
        tasks.spawn(run.instrument(error_span!("api")));
    }

    fn agent(&self, tasks: &mut Tasks, source: &Source) {
        let run = onefold_agent::run(source.clone(), self.store.clone(), self.bus.clone());
        tasks.spawn(run.instrument(error_span!("agent", source = %source.name)));
    }

    fn transformer(&self, tasks: &mut Tasks, entity: &str) {
        let (config, name, store, bus) =
            (self.config.clone(), entity.to_owned(), self.store.clone(), self.bus.clone());
        let run = async move { onefold_transformer::run(&config, &name, store, bus).await };
        tasks.spawn(run.instrument(error_span!("transformer", %entity)));
    }

    fn subscriber(&self, tasks: &mut Tasks, source: &Source) {
        if let Some(table) = source.as_table().filter(|_| source.takes_backrefs()) {
            let run = onefold_subscriber::run(table, self.store.clone(), self.bus.clone());
            tasks.spawn(run.instrument(error_span!("subscriber", source = %source.name)));
        }
    }

    fn monitor(&self, is_own: impl Fn(Role) -> bool) -> Monitor {
        let roles = self.roles().into_iter().filter(|&role| is_own(role)).map(|role| role.to_string());
        Monitor::new(self.config.clone(), self.store.clone(), roles.collect())
    }

    async fn until_signal(
        &self,
        services: impl Future<Output = Result<Infallible, Fault>>,
        is_own: impl Fn(Role) -> bool,
    ) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        // A wrong broker password is named at once, even while another server is being waited for.
        let broker = async {
            unless_away(self.bus.publisher(&[]).await)?;
            std::future::pending::<Result<Infallible, Fault>>().await
        };
        let probes = async {
            let Some(address) = self.monitor else { return std::future::pending().await };
            onefold_api::probes::run(address, self.monitor(is_own)).await
        };
        tokio::select! {
            Err(fault) = services => return Err(fault.into()),
            Err(fault) = broker => return Err(fault.into()),
            Err(fault) = probes => return Err(fault.into()),
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        Ok(())
    }
}

async fn first_failure(mut tasks: Tasks) -> Result<Infallible, Fault> {
    match tasks.join_next().await {
        Some(outcome) => outcome.map_err(|panic| Fault::setup(format!("a service broke down: {panic}")))?,
        None => std::future::pending().await,
    }
}
