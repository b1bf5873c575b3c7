//! Clustering, and choosing representative points. Every distance is cosine, and nothing does I/O.

mod comparison;
mod finch;
mod neighbours;
mod pca;
mod points;
mod representatives;

pub(crate) use self::{
    comparison::{dbscan, k_means, k_medoids},
    pca::principal_components,
    points::{Points, dot, normalise},
    representatives::{Count, groups, representatives},
};

#[cfg(test)]
mod oracle_tests;
