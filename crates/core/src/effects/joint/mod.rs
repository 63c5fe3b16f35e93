//! The effects of all clusters, in all groupings, as one normal vector: its sparse design, and its
//! information in time linear in the clusters. Numbered equations are those of
//! `docs/methods/penalised.md`.

mod component;
mod coupling;
mod design;
mod information;
mod losses;
mod pooling;
mod precision;

pub(crate) use design::{EffectDesign, NO_ROW};
pub(crate) use information::EffectInformation;
pub(crate) use pooling::Turnover;
pub(crate) use precision::{Precision, Root};

/// The index of an entry of a symmetric matrix, in the order of [`pairs`].
fn pair(a: usize, b: usize) -> usize {
    a.max(b) * (a.max(b) + 1) / 2 + a.min(b)
}

/// The lower triangle, by rows.
fn pairs(size: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..size).flat_map(|a| (0..=a).map(move |b| (a, b)))
}
