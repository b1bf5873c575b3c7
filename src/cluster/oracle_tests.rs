//! FINCH against `finch-clust` 0.2.3, and PCA against scikit-learn, on the mice protein data.

use serde_json::Value;

use super::{Points, finch::finch, pca::decompose, points::Partition};
use crate::testing::reference_text;

fn assert_same_levels(points: &Points, expected: &Value) {
    let levels: Vec<Vec<usize>> = serde_json::from_value(expected["levels"].clone()).unwrap();
    let expected: Vec<_> = levels.into_iter().map(Partition::from_labels).collect();
    assert!(finch(points) == expected, "the partitions differ");
}

#[test]
#[ignore = "needs AUDITOR_TEST_DATA"]
fn finch_and_pca_match_the_reference_implementations() {
    let row = |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect::<Vec<f32>>();
    let points: Points = reference_text("oracles/mice-protein.csv").lines().map(row).collect();
    let expected: Value =
        serde_json::from_str(&reference_text("oracles/mice-protein.expected.json")).unwrap();
    assert_same_levels(&points, &expected["finch"]);

    let (projected, variances) = decompose(&points).unwrap();
    assert_eq!(projected.dimension(), expected["pca"]["components"]);
    for (ours, theirs) in
        variances.iter().zip(expected["pca"]["explained_variance"].as_array().unwrap())
    {
        assert!((ours / theirs.as_f64().unwrap() - 1.0).abs() < 1e-6, "{ours} and {theirs}");
    }
    assert_same_levels(&projected, &expected["finch_after_pca"]);
}
