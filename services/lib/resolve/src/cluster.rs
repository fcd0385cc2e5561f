//! Average-linkage clustering, attribute by attribute.
//!
//! Links are tried from the strongest down. Two clusters merge if the evidence between all their members,
//! averaged for each attribute, passes the threshold. So a record that lacks a birth date dilutes nothing,
//! and one that fits two people cannot hide that their birth dates differ.

use std::cmp::Reverse;

use foldhash::HashSet;
use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};

use crate::compare::{compare, is_vetoed, sure_ids};
use crate::corpus::Corpus;
use crate::disjoint::DisjointSets;
use crate::model::weight::{BIT, CERTAIN, Weight, either, from_ratio};
use crate::model::{ABSENT, Weights};
use crate::parallel::{AHEAD, gather_warm};
use crate::profile::Profile;
use crate::schema::Kind;
use crate::search::{Edge, Neighbourhood};

/// A cluster speaks through this many distinct records at most, which bounds the cost of a merge.
const VOICES: usize = 12;
/// A refused link is tried again once either cluster has grown, in this many passes at most.
const PASSES: usize = 4;
/// The most that a large cluster gains by its size alone.
const MANY_CHANCES: Weight = 3 * BIT;

/// For each position in the neighbourhood, the first position of its cluster.
pub(crate) fn cluster(corpus: &Corpus, hood: &mut Neighbourhood, threshold: Weight) -> Vec<u32> {
    let mut connected = DisjointSets::new(hood.records.len());
    hood.edges.iter().for_each(|edge| connected.unite(edge.a, edge.b));
    let mut leaders = connected.roots();
    if corpus.schema.exact {
        return leaders;
    }
    hood.edges.par_sort_unstable_by_key(|edge| leaders[edge.a as usize]);
    let components: Vec<&[Edge]> =
        hood.edges.chunk_by(|x, y| leaders[x.a as usize] == leaders[y.a as usize]).collect();
    let prepare = |edges: &&[Edge]| {
        let ends = edges.iter().take(AHEAD).filter(|_| edges.len() > 1).flat_map(|edge| [edge.a, edge.b]);
        ends.for_each(|end| corpus.profiles.warm(hood.records[end as usize].0));
    };
    let placed = gather_warm(&components, prepare, |edges, placed| match **edges {
        [Edge { b, weight, .. }] => placed.extend((weight < threshold).then_some((b, b))),
        _ => Component::new(corpus, hood, edges, threshold).cluster(placed),
    });
    placed.into_iter().for_each(|(position, leader)| leaders[position as usize] = leader);
    leaders
}

/// Members that say the same.
#[derive(Clone, Copy)]
struct Voice<'a> {
    profile: Profile<'a>,
    count: u32,
}

#[derive(Clone, Default)]
struct Cluster<'a> {
    size: u32,
    voices: SmallVec<[Voice<'a>; 2]>,
    /// A member for each distinct set of checksummed ids. Any of them can forbid a merge.
    bearers: SmallVec<[Profile<'a>; 1]>,
}

struct Component<'a> {
    corpus: &'a Corpus,
    threshold: Weight,
    /// The members' positions in the neighbourhood, by lot. All else here counts in that order.
    positions: Vec<u32>,
    profiles: Vec<Profile<'a>>,
    edges: Vec<Edge>,
}

impl<'a> Component<'a> {
    fn new(corpus: &'a Corpus, hood: &Neighbourhood, edges: &[Edge], threshold: Weight) -> Self {
        let mut positions: Vec<u32> = edges.iter().flat_map(|edge| [edge.a, edge.b]).collect();
        positions.sort_unstable();
        positions.dedup();
        let mut drawn: Vec<usize> = (0..positions.len()).collect();
        drawn.sort_by_cached_key(|&at| corpus.records.digest(hood.records[positions[at] as usize]));
        let mut ranks = vec![0; drawn.len()];
        drawn.iter().zip(0..).for_each(|(&at, rank)| ranks[at] = rank);
        let local = |edge: &Edge| {
            let [a, b] = [edge.a, edge.b].map(|end| ranks[positions.partition_point(|&other| other < end)]);
            Edge { a: a.min(b), b: a.max(b), ..*edge }
        };
        let mut edges: Vec<Edge> = edges.iter().map(local).collect();
        edges.sort_unstable_by_key(|edge| (Reverse(edge.weight), edge.a, edge.b));
        let positions: Vec<u32> = drawn.into_iter().map(|at| positions[at]).collect();
        let profiles =
            positions.iter().map(|&position| corpus.profile(hood.records[position as usize])).collect();
        Self { corpus, threshold, positions, profiles, edges }
    }

    /// Pushes each member's position with that of its cluster's first member.
    fn cluster(&self, placed: &mut Vec<(u32, u32)>) {
        let (roots, clusters) = self.agglomerate();
        let torn = self.torn(&roots, &clusters);
        let mut firsts = vec![u32::MAX; roots.len()];
        let members = || self.positions.iter().zip(roots.iter().zip(&torn));
        for (&position, (&root, _)) in members().filter(|(_, (_, torn))| !**torn) {
            firsts[root as usize] = firsts[root as usize].min(position);
        }
        placed.extend(members().map(|(&position, (&root, &torn))| {
            (position, if torn { position } else { firsts[root as usize] })
        }));
    }

    /// Each member's root, and the clusters by root.
    fn agglomerate(&self) -> (Vec<u32>, Vec<Cluster<'a>>) {
        let mut clusters: Vec<Cluster> = (0..self.profiles.len()).map(|member| self.alone(member)).collect();
        let mut sets = DisjointSets::new(clusters.len());
        let mut refused = HashSet::default();
        for _ in 0..PASSES {
            let mut merged = false;
            for edge in &self.edges {
                let (a, b) = (sets.root(edge.a), sets.root(edge.b));
                let (a, b) = (a.min(b) as usize, a.max(b) as usize);
                let attempt = (a, b, clusters[a].size + clusters[b].size);
                if a == b || refused.contains(&attempt) {
                    continue;
                }
                let odds = if attempt.2 == 2 { edge.weight } else { self.odds(&clusters[a], &clusters[b]) };
                if odds >= self.threshold {
                    let absorbed = std::mem::take(&mut clusters[b]);
                    self.absorb(&mut clusters[a], absorbed);
                    sets.unite(edge.a, edge.b);
                    merged = true;
                } else {
                    refused.insert(attempt);
                }
            }
            if !merged || refused.is_empty() {
                break;
            }
        }
        (sets.roots(), clusters)
    }

    /// Which members fit another cluster nearly as well as their own. Such a record is one party or the
    /// other, so it stays alone until someone says which.
    fn torn(&self, roots: &[u32], clusters: &[Cluster<'a>]) -> Vec<bool> {
        let mut torn = vec![false; roots.len()];
        let mut tried = HashSet::default();
        for edge in self.edges.iter().filter(|edge| edge.weight > 0) {
            for (member, other) in [(edge.a as usize, edge.b as usize), (edge.b as usize, edge.a as usize)] {
                let (own, rival) = (&clusters[roots[member] as usize], &clusters[roots[other] as usize]);
                if roots[member] == roots[other] || own.size == 1 || !tried.insert((member, roots[other])) {
                    continue;
                }
                let alone = self.alone(member);
                let mut rest = own.clone();
                rest.voices.retain(|voice| voice.profile.0 != self.profiles[member].0);
                let elsewhere = self.odds(&alone, rival);
                torn[member] |= elsewhere > 0
                    && !rest.voices.is_empty()
                    && self.odds(&alone, &rest) - elsewhere < self.threshold;
            }
        }
        torn
    }

    fn sure_ids(&self, profile: Profile<'a>) -> impl Iterator<Item = &'a [u8]> {
        let ids = |kind| sure_ids(&self.corpus.schema, profile, kind);
        ids(Kind::NationalId).chain(ids(Kind::CompanyId))
    }

    fn alone(&self, member: usize) -> Cluster<'a> {
        let profile = self.profiles[member];
        let bearers = self.sure_ids(profile).take(1).map(|_| profile).collect();
        Cluster { size: 1, voices: smallvec![Voice { profile, count: 1 }], bearers }
    }

    fn absorb(&self, cluster: &mut Cluster<'a>, other: Cluster<'a>) {
        cluster.size += other.size;
        for voice in other.voices {
            match cluster.voices.iter_mut().find(|held| held.profile.0 == voice.profile.0) {
                Some(held) => held.count += voice.count,
                None => cluster.voices.push(voice),
            }
        }
        cluster.voices.sort_by_key(|voice| Reverse((voice.count, voice.profile.0.len())));
        cluster.voices.truncate(VOICES);
        for bearer in other.bearers {
            if !cluster.bearers.iter().any(|&held| self.sure_ids(held).eq(self.sure_ids(bearer))) {
                cluster.bearers.push(bearer);
            }
        }
    }

    fn may_merge(&self, a: &Cluster, b: &Cluster) -> bool {
        !a.bearers.iter().any(|&a| b.bearers.iter().any(|&b| is_vetoed(&self.corpus.schema, a, b)))
    }

    /// The odds that two clusters are one party.
    fn odds(&self, a: &Cluster, b: &Cluster) -> Weight {
        let Corpus { schema, scorer, .. } = self.corpus;
        if !self.may_merge(a, b) {
            return -CERTAIN;
        }
        let mut sums: SmallVec<[(Weight, u64); 26]> = smallvec![(-CERTAIN, 0); schema.attributes.len() + 2];
        let mut people = false;
        for (a, b) in a.voices.iter().flat_map(|a| b.voices.iter().map(move |b| (a, b))) {
            let weights = scorer.weights(schema, &compare(schema, a.profile, b.profile));
            let pairs = u64::from(a.count) * u64::from(b.count);
            let repeat = from_ratio(pairs as f32);
            people |= weights.people;
            for ((sum, count), &weight) in
                sums.iter_mut().zip(&weights.columns).filter(|(_, w)| **w != ABSENT)
            {
                *sum = either(*sum, weight + repeat);
                *count += pairs;
            }
        }
        let mean =
            |&(sum, count): &(Weight, u64)| if count == 0 { ABSENT } else { sum - from_ratio(count as f32) };
        let found = scorer.posterior(&Weights { columns: sums.iter().map(mean).collect(), people });
        // The model's odds are for one pair, and a stray record may belong with any of a cluster's members.
        let chances =
            from_ratio((a.size + b.size) as f32 / (2 * a.size.min(b.size)) as f32).min(MANY_CHANCES);
        found.against_fewer_strangers(chances).odds()
    }
}
