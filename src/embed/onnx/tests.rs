use rayon::prelude::*;
use serde_json::json;

use self::tiny_model::{WIDTH, state};
use super::*;
use crate::{
    cluster::dot,
    embed::{Embedder, Encoder, HubModel, MINILM, MINILM_FP32, Services, hub::Repository},
    files,
    testing::reference_text,
};

#[path = "../../../tests/cli/support/tiny_model.rs"]
mod tiny_model;

fn nomic_like_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files::write(&folder.path().join("onnx/model.onnx"), &tiny_model::graph()).unwrap();
    files::write(&folder.path().join("tokenizer.json"), &tiny_model::tokeniser()).unwrap();
    files::write_json(&folder.path().join("config.json"), &json!({"model_type": "nomic_bert"}))
        .unwrap();
    folder
}

async fn nomic_like_encoder(dimension: Option<usize>) -> Result<Encoder> {
    let folder = nomic_like_folder();
    let progress = std::sync::Arc::new(()) as _;
    let services = Services { cache: None, progress: &progress, dry_run: None };
    let nothing = Vec::<Vec<String>>::new().into_par_iter();
    Encoder::create(
        &Embedder::Folder(folder.path().into()),
        crate::embed::Limits { dimension, is_brief: false },
        nothing,
        services,
    )
    .await
}

#[tokio::test]
async fn nomic_gets_its_prefix_mean_layer_norm_cut_and_normalisation() {
    let encoder = nomic_like_encoder(None).await.unwrap();

    let states = [1, 2, 3, 4].map(state);
    let pooled: Vec<f32> =
        (0..WIDTH).map(|i| states.iter().map(|s| s[i]).sum::<f32>() / 4.0).collect();
    let mean = pooled.iter().sum::<f32>() / WIDTH as f32;
    let variance = pooled.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / WIDTH as f32;
    let cut: Vec<f32> =
        pooled[..512].iter().map(|value| (value - mean) / (variance + 1e-5).sqrt()).collect();
    let length = cut.iter().map(|value| value * value).sum::<f32>().sqrt();

    let vector =
        encoder.embed(&Default::default(), &["delete backups"]).await.unwrap()[0].to_dense();
    assert_eq!(vector.len(), 512);
    assert!(vector.iter().zip(cut).all(|(ours, expected)| (ours - expected / length).abs() < 1e-5));
}

#[tokio::test]
async fn more_dimensions_than_the_model_has_are_refused() {
    let error = nomic_like_encoder(Some(1024)).await.err().unwrap();
    assert!(error.to_string().ends_with("has 768 dimensions, not 1024"), "{error}");
}

/// Our vector and ONNX Runtime's, for each reference text.
async fn vectors_and_references(model: HubModel) -> Vec<[Vec<f32>; 2]> {
    let load = |files: &Files, _: &str| Onnx::load(files, model.preprocessing, &());
    let (onnx, _) = Repository::new(&model, &()).load(model.commit, load).await.unwrap();
    for words in [1, 7, 33, 130, 400] {
        let text = "Sent 12 files. ".repeat(words);
        assert!(onnx.embed(&text, false).unwrap() == onnx.embed(&text, true).unwrap(), "{words}");
    }
    let cases: [serde_json::Value; 3] =
        serde_json::from_str(&reference_text("oracles/minilm.expected.json")).unwrap();
    let both = |case: serde_json::Value| {
        let ours = onnx.embed(case["text"].as_str().unwrap(), false).unwrap();
        assert_eq!(ours.len(), 384);
        [ours, serde_json::from_value(case["vector"].clone()).unwrap()]
    };
    cases.map(both).into()
}

#[tokio::test]
#[ignore = "needs AUDITOR_TEST_DATA, and downloads MiniLM"]
async fn minilm_matches_onnx_runtime_and_keeps_close_with_eight_bits() {
    for [ours, expected] in vectors_and_references(MINILM_FP32).await {
        assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5));
    }
    for [ours, expected] in vectors_and_references(MINILM).await {
        assert!(dot(&ours, &expected) > 0.98, "{}", dot(&ours, &expected));
    }
}
