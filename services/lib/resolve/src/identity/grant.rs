//! Decides which cluster gets which id.

use std::cmp::Reverse;

use foldhash::HashMap;
use onefold_model::GoldenId;
use rayon::prelude::*;

/// Why a record may bring an id to its cluster, weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Title {
    /// It matches a departed record that had the id.
    Returning,
    /// It holds the id, or held it.
    Holder,
    /// It held the id before a merge.
    Founder,
    /// It held the id before any merge.
    Origin,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Claim {
    id: GoldenId,
    cluster: u32,
    title: Title,
    has_other_id: bool,
    unedited: bool,
    members: u32,
}

/// What a member of a cluster had, or what the ghost that it matches had.
#[derive(Clone, Copy)]
pub(super) struct Past<'a> {
    pub id: GoldenId,
    pub former: &'a [GoldenId],
    pub returning: bool,
    pub edited: bool,
}

impl Past<'_> {
    pub fn claims(self, cluster: u32) -> impl Iterator<Item = Claim> {
        let others = self.former.iter().copied().filter(move |&id| id != self.id);
        let has_other_id = others.clone().next().is_some();
        others.chain([self.id]).map(move |id| {
            let title = match self.former.iter().position(|&former| former == id) {
                _ if self.returning => Title::Returning,
                Some(0) => Title::Origin,
                Some(_) => Title::Founder,
                None => Title::Holder,
            };
            Claim { id, cluster, title, has_other_id, unedited: !self.edited, members: 1 }
        })
    }
}

pub(super) struct Grants {
    /// For each cluster, the oldest id that it has the best claim to.
    pub ids: Vec<Option<GoldenId>>,
    /// Each claimed id that no cluster got, with the cluster whose claim was best.
    pub merged: HashMap<GoldenId, u32>,
}

/// `is_free` says that no cluster outside these holds the id.
pub(super) fn grant(mut claims: Vec<Claim>, clusters: usize, is_free: impl Fn(GoldenId) -> bool) -> Grants {
    claims.retain(|claim| is_free(claim.id));
    claims.par_sort_unstable_by_key(|claim| (claim.id, claim.cluster));
    claims.dedup_by(|claim, kept| {
        let joint = (claim.id, claim.cluster) == (kept.id, kept.cluster);
        if joint {
            kept.title = kept.title.max(claim.title);
            kept.has_other_id |= claim.has_other_id;
            kept.unedited |= claim.unedited;
            kept.members += claim.members;
        }
        joint
    });
    let mut grants = Grants { ids: vec![None; clusters], merged: HashMap::default() };
    for rivals in claims.chunk_by_mut(|a, b| a.id == b.id) {
        // Of parts that merely hold an id, one that can take back another id gives way.
        let gives_way = |claim: &Claim| claim.title == Title::Holder && claim.has_other_id;
        rivals.sort_by_key(|claim| Reverse((claim.title, !gives_way(claim), claim.unedited, claim.members)));
        // A live party's id merges with it, and never passes to a returning record instead.
        let entitled = |claim: &&Claim| claim.title > Title::Returning || rivals[0].title == Title::Returning;
        match rivals.iter().filter(entitled).find(|claim| grants.ids[claim.cluster as usize].is_none()) {
            Some(claim) => grants.ids[claim.cluster as usize] = Some(claim.id),
            None => _ = grants.merged.insert(rivals[0].id, rivals[0].cluster),
        }
    }
    grants
}
