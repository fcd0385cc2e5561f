//! What the transformer holds in memory, and how it is loaded from the store.

use std::sync::Arc;
use std::time::Instant;

use onefold_model::{API_SOURCE, Fault, GoldenId, Micros, Result};
use onefold_resolve::{Ghost, IdMap, Resolver, Retired, Source};
use onefold_runtime::now;
use onefold_store::{Addressee, EntityState, Lease, Session, Suppressed, Version};
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::foreign_ids;
use crate::journal::Journal;
use crate::messages::Numbering;
use crate::reload::{self, link};
use crate::settings::{Settings, arrange};

pub struct Memory {
    pub settings: Arc<Settings>,
    pub resolver: Resolver,
    /// The config's sources, the API's, then those that only the store still knows. Their records stay.
    pub sources: Vec<String>,
    pub versions: IdMap<Version>,
    pub goldens: i64,
    /// False until the first load is resolved.
    pub is_resolved: bool,
    /// What the store holds follows an older config, and the next commit brings it up to date.
    pub outdated: Option<Outdated>,
    /// An operator has asked for a new model.
    pub must_train: bool,
    pub numbering: Numbering,
    pub suppressed: Suppressed,
    pub journal: Journal,
    /// A row may yet be read that holds an id which this store does not know.
    pub expects_foreign_ids: bool,
    last_commit: Micros,
}

pub struct Outdated {
    /// The stored records and ghosts hold other fields. These are the ghosts, with today's.
    pub refielded: Option<Vec<Ghost>>,
}

impl Memory {
    /// `tidies` first makes the stored tables agree with each other.
    pub async fn load(settings: Arc<Settings>, lease: &Lease, tidies: bool) -> Result<Self> {
        let (start, mut session) = (Instant::now(), lease.connect().await?);
        let stored = prepare(&mut session, &settings, lease, tidies).await?;
        let (loaded, has_loaded) = watch::channel(false);
        let read = async {
            let memory = Self::read(settings.clone(), &mut session, &stored, None).await;
            loaded.send_replace(true);
            memory
        };
        let (memory, held) = tokio::join!(read, foreign_ids::ask_sources(&settings, &stored, has_loaded));
        let mut memory = memory?;
        memory.suppressed = session.suppressed(&settings.entity.name, None).await?;
        foreign_ids::skip(&mut memory, held, &mut session, lease).await?;
        tracing::info!(records = memory.resolver.len(), took = ?start.elapsed(), "ready");
        Ok(memory)
    }

    /// Everything, or only the records of one golden id.
    pub async fn read(
        settings: Arc<Settings>,
        session: &mut Session,
        stored: &EntityState,
        only: Option<GoldenId>,
    ) -> Result<Self> {
        let entity = &settings.entity.name.clone();
        let mut sources: Vec<Source> = settings
            .sources
            .iter()
            .map(|source| Source { name: source.name.clone(), region: source.region })
            .collect();
        sources.push(Source { name: API_SOURCE.to_owned(), region: settings.entity.region });
        for (name, progress) in session.progress(entity).await? {
            if sources.iter().all(|source| source.name != name) {
                if progress.records > 0 {
                    tracing::warn!(
                        source = name,
                        "this source has left the config; its records stay as they were last read"
                    );
                }
                sources.push(Source { name, region: settings.entity.region });
            }
        }
        let last_message = session.unsent(entity, Addressee::Anyone).await?.end;
        let resolver = Resolver::new(&settings.entity, &sources, &settings.dictionaries);
        let sources: Vec<String> = sources.into_iter().map(|source| source.name).collect();
        let mut memory = Self {
            resolver: reload::records(resolver, (&settings, &sources, stored), session, only).await?,
            numbering: Numbering::new(last_message.max(now()), sources.len()),
            sources,
            versions: IdMap::default(),
            goldens: 0,
            is_resolved: stored.model.is_some(),
            outdated: None,
            must_train: false,
            suppressed: Suppressed::default(),
            journal: Journal::new(&settings),
            expects_foreign_ids: false,
            last_commit: 0,
            settings,
        };
        memory.restore(session, stored, only).await?;
        if only.is_none() {
            memory.journal.load(entity, &memory.sources, &memory.resolver, session).await?;
        }
        Ok(memory)
    }

    async fn restore(
        &mut self,
        session: &mut Session,
        stored: &EntityState,
        only: Option<GoldenId>,
    ) -> Result<()> {
        crate::desk::stored::restore(self, session).await?;
        let refielded = if only.is_none() { self.restore_ids(session, stored).await? } else { None };
        let (settings, resolver) = (&self.settings, &mut self.resolver);
        let is_current = stored.settings == settings.hash;
        let model = stored.model.as_deref().filter(|_| is_current).map(serde_json::from_str).transpose();
        let model =
            model.map_err(|cause| Fault::setup(format!("the stored model cannot be read: {cause}")))?;
        block_in_place(|| resolver.restored(model, stored.next_id));
        self.outdated = (!is_current).then_some(Outdated { refielded });
        Ok(())
    }

    /// Gives the ghosts if the stored ones hold other fields than today's.
    async fn restore_ids(
        &mut self,
        session: &mut Session,
        stored: &EntityState,
    ) -> Result<Option<Vec<Ghost>>> {
        let Self { settings, resolver, sources, versions, goldens, .. } = self;
        let (entity, places) = (&settings.entity.name, settings.places_of(&stored.fields));
        let mut refielded = (stored.fields != settings.field_names).then(Vec::new);
        let ghosts = session.each_ghost(entity, |ghost| {
            let mut values = vec![None; settings.field_names.len()];
            arrange(&mut values, &places, ghost.values.iter().cloned());
            let mut changed_at = vec![None; values.len()];
            arrange(&mut changed_at, &places, ghost.changed_at.iter().copied());
            if let Some(source) = sources.iter().position(|name| name == ghost.source) {
                let ghost =
                    Ghost { number: ghost.number, source, link: link(ghost.link), values, changed_at };
                resolver.restore_ghost(&ghost);
                refielded.iter_mut().for_each(|ghosts| ghosts.push(ghost.clone()));
            }
        });
        ghosts.await?;
        let ids = session.each_id(entity, |id, version, into| {
            *versions.slot(id) = Some(version);
            match version.digest {
                Some(_) => *goldens += 1,
                None => resolver.restore_retired(Retired { id, into }),
            }
        });
        ids.await?;
        Ok(refielded)
    }

    /// Whether a row that has arrived is an erased party's. `value` gives each of its fields.
    pub fn keeps_out<'a>(
        &mut self,
        source: usize,
        key: &str,
        value: impl Fn(usize) -> Option<&'a str>,
    ) -> bool {
        self.suppressed.keeps_out(&self.sources[source], key, || self.settings.row_hash(value))
    }

    pub fn api_source(&self) -> usize {
        self.settings.sources.len()
    }

    /// Later than the last one, whatever the clock does.
    pub fn next_commit_time(&mut self) -> Micros {
        self.last_commit = now().max(self.last_commit + 1);
        self.last_commit
    }

    /// The next id, and the number of live ones.
    pub fn totals(&self) -> (GoldenId, i64) {
        (self.resolver.next_id(), self.goldens)
    }

    pub fn state(&self) -> Result<EntityState> {
        let model = self.is_resolved.then(|| serde_json::to_string(self.resolver.model()));
        Ok(EntityState {
            fields: self.settings.field_names.clone(),
            settings: self.settings.hash,
            model: model.transpose().map_err(Fault::setup)?,
            next_id: self.resolver.next_id(),
        })
    }
}

/// Makes the entity's tables, and gives its stored state.
async fn prepare(
    session: &mut Session,
    settings: &Settings,
    lease: &Lease,
    tidies: bool,
) -> Result<EntityState> {
    let entity = &settings.entity.name;
    session.begin().await?;
    session.apply_layout(&settings.columns.layout).await?;
    if tidies {
        session.tidy(entity).await?;
    }
    session.keep_backrefs_for(entity, &settings.written_sources().collect::<Vec<_>>()).await?;
    let empty = EntityState {
        fields: settings.field_names.clone(),
        settings: settings.hash,
        model: None,
        next_id: 1,
    };
    let stored = session.entity_state(entity).await?;
    match &stored {
        None => session.save_entity_state(entity, &empty).await?,
        // Agents may have sent the new fields already, to a transformer that did not know them.
        Some(stored) if settings.field_names.iter().any(|name| !stored.fields.contains(name)) => {
            for (source, progress) in session.lock_progress(entity).await? {
                let afresh = onefold_store::Progress { position: String::new(), ..progress.disowned() };
                session.save_progress(entity, &source, &afresh).await?;
            }
        }
        Some(_) => {}
    }
    session.commit(lease).await?;
    Ok(stored.unwrap_or(empty))
}
