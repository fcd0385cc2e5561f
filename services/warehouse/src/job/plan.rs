//! A job and the jobs that it calls, as one checked graph.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use onefold_model::UnknownName;

use super::{Action, BUILT_IN, Job, Step};
use crate::Project;
use crate::template::{Piece, Template};

/// With those of the called jobs.
const MOST_STEPS: usize = 5_000;

pub struct Plan {
    /// The job, then each call. A caller comes before its callee.
    pub frames: Vec<Frame>,
    /// Each comes after those that it needs.
    pub nodes: Vec<Node>,
}

pub struct Frame {
    pub job: Rc<Job>,
    /// What goes before the names of its steps.
    pub prefix: String,
    pub caller: usize,
    pub arguments: Vec<(String, Template)>,
}

pub struct Node {
    pub name: String,
    pub frame: usize,
    pub action: Action,
    pub needs: Vec<String>,
    /// Those of `needs` whose tables it reads.
    reads: Vec<String>,
    /// It changes a target, or follows a step that does, and so belongs to the closing transaction.
    pub is_closing: bool,
}

impl Plan {
    pub fn load(project: &Project, name: &str) -> Result<Self> {
        let job = Rc::new(Job::load(project, name)?);
        let root = Frame { job, prefix: String::new(), caller: 0, arguments: Vec::new() };
        let mut plan = Self { frames: vec![root], nodes: Vec::new() };
        plan.expand(project, 0, &[], &[name])
            .and_then(|()| plan.sort())
            .with_context(|| format!("job {name}"))?;
        Ok(plan)
    }

    pub fn job(&self) -> &Job {
        &self.frames[0].job
    }

    pub fn into_job(mut self) -> Rc<Job> {
        self.frames.swap_remove(0).job
    }

    /// `waits` are what the call needs, and `calls` the jobs that lead here.
    fn expand(&mut self, project: &Project, frame: usize, waits: &[String], calls: &[&str]) -> Result<()> {
        let (job, prefix) = (self.frames[frame].job.clone(), self.frames[frame].prefix.clone());
        let mut parameters = BUILT_IN.map(|(name, _)| name).to_vec();
        for parameter in &job.parameters {
            let name = &parameter.name;
            let tables = tables_named(parameter.computed.iter().collect(), &parameters)?;
            ensure!(tables.is_empty(), "parameter {name} is computed before any step, so it cannot read one");
            ensure!(
                job.steps.iter().all(|step| step.name != *name),
                "`{name}` is a step and a parameter; rename one"
            );
            parameters.push(name);
        }
        for Step { name, after, action } in &job.steps {
            ensure!(self.nodes.len() < MOST_STEPS, "it has more than {MOST_STEPS} steps; split it");
            let name = format!("{prefix}{name}");
            let mut reads =
                tables_named(action.templates(), &parameters).with_context(|| format!("step {name}"))?;
            reads.extend(if let Action::Export { input, .. } = action { Some(input.as_str()) } else { None });
            let reads = reads.iter().map(|step| format!("{prefix}{step}")).collect_vec();
            let after = after.iter().map(|step| format!("{prefix}{step}"));
            let mut needs = after.chain(reads.clone()).chain(waits.to_vec()).unique().collect_vec();
            if let Action::Call { job: callee, arguments } = action {
                let calls = [calls, &[callee]].concat();
                ensure!(calls.iter().all_unique(), "these jobs call each other: {}", calls.join(" -> "));
                let callee = Rc::new(Job::load(project, callee).with_context(|| format!("step {name}"))?);
                ensure!(
                    callee.database == job.database,
                    "step {name} calls a job with another working database"
                );
                let (first, arguments) = (self.nodes.len(), arguments.clone());
                self.frames.push(Frame { job: callee, prefix: format!("{name}."), caller: frame, arguments });
                self.expand(project, self.frames.len() - 1, &needs, &calls)?;
                needs.extend(self.nodes[first..].iter().map(|node| node.name.clone()));
            }
            let is_closing = matches!(action, Action::Run(_) | Action::Define(_) | Action::Export { .. });
            self.nodes.push(Node { name, frame, action: action.clone(), needs, reads, is_closing });
        }
        Ok(())
    }

    /// Keeps the files' order where the steps' needs allow.
    fn sort(&mut self) -> Result<()> {
        let makes_table: HashMap<&str, bool> =
            self.nodes.iter().map(|node| (node.name.as_str(), node.action.makes_table())).collect();
        for (node, need) in self.nodes.iter().flat_map(|node| node.needs.iter().map(move |need| (node, need)))
        {
            match makes_table.get(need.as_str()) {
                None => bail!(
                    "step {}: {}",
                    node.name,
                    UnknownName::new("step", need, makes_table.keys().copied().sorted())
                ),
                Some(false) if node.reads.contains(need) => {
                    bail!(
                        "step {} reads {need}, which makes no table; to wait for it, use `after`",
                        node.name
                    )
                }
                Some(_) => {}
            }
        }
        let (mut waiting, mut closing) = (std::mem::take(&mut self.nodes), HashMap::<String, bool>::new());
        while !waiting.is_empty() {
            let ready =
                waiting.iter().position(|node| node.needs.iter().all(|need| closing.contains_key(need)));
            let mut node = waiting.remove(ready.with_context(|| cycle(&waiting))?);
            node.is_closing |= node.needs.iter().any(|need| closing[need]);
            closing.insert(node.name.clone(), node.is_closing);
            self.nodes.push(node);
        }
        Ok(())
    }

    /// Refuses an argument that its job lacks, and a parameter that nothing gives a value.
    pub fn check_arguments(&self, given: &[&str]) -> Result<()> {
        for (at, Frame { job, arguments, .. }) in self.frames.iter().enumerate() {
            let given =
                if at == 0 { given.to_vec() } else { arguments.iter().map(|it| it.0.as_str()).collect() };
            let known = job.parameters.iter().map(|parameter| parameter.name.as_str()).chain(["run_date"]);
            if let Some(name) = given.iter().find(|name| !known.clone().contains(*name)) {
                bail!("job {}: {}", job.name, UnknownName::new("parameter", name, known));
            }
            for parameter in job.parameters.iter().filter(|it| it.fixed.is_none() && it.computed.is_none()) {
                let (job, name) = (&job.name, &parameter.name);
                ensure!(
                    given.contains(&&**name),
                    "job {job} needs `{name}`: use --set {name}=VALUE, or `with` in a call"
                );
            }
        }
        Ok(())
    }
}

/// The steps that some templates name. Any other hole must be a parameter.
fn tables_named<'a>(templates: Vec<&'a Template>, parameters: &[&str]) -> Result<Vec<&'a str>> {
    let holes = templates.into_iter().flat_map(|template| &template.0);
    let mut tables = Vec::new();
    for piece in holes.filter(|piece| !parameters.contains(&piece.text())) {
        match piece {
            Piece::Value(name) => bail!(UnknownName::new("parameter", name, parameters.iter().copied())),
            Piece::Name(name) => tables.push(name.as_str()),
            Piece::Text(_) => {}
        }
    }
    Ok(tables)
}

/// Each of these steps needs another of them.
fn cycle(waiting: &[Node]) -> String {
    let next = |node: &&Node| waiting.iter().find(|other| node.needs.contains(&other.name));
    let mut names: Vec<&str> = Vec::new();
    for node in std::iter::successors(waiting.first(), next) {
        let seen = names.iter().position(|name| *name == node.name);
        names.push(&node.name);
        if let Some(start) = seen {
            names.drain(..start);
            break;
        }
    }
    format!("these steps wait for each other: {}", names.join(" -> "))
}
