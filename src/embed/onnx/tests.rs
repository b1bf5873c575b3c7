use rayon::prelude::*;
use serde_json::json;

use super::*;
use crate::{
    cluster::dot,
    embed::{Embedder, Encoder, HubModel, MINILM, MINILM_FP32, Services, hub},
    files,
    testing::reference_text,
};

const WORDS: [&str; 5] = ["[UNK]", "clustering", ":", "delete", "backups"];
const WIDTH: usize = 768;

fn state(word: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(word as u64);
    (0..WIDTH).map(|_| random.f32() * 3.0).collect()
}

/// A protobuf field that holds bytes. No message here needs more than a three-byte length.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let bytes = parts.concat();
    let length =
        [0, 7, 14].map(|shift| (bytes.len() >> shift) as u8 & 0x7f | u8::from(shift < 14) << 7);
    [&[number << 3 | 2][..], &length, &bytes].concat()
}

/// A folder like Nomic's, whose graph looks each token's state up in a table.
fn nomic_like_folder() -> tempfile::TempDir {
    let table: Vec<u8> = (0..WORDS.len()).flat_map(state).flat_map(f32::to_le_bytes).collect();
    let (five_by_768, float) = ([0x08, 5, 0x08, 0x80, 0x06], [0x10, 1]);
    let gather = [
        field(1, &[b"table"]),
        field(1, &[b"input_ids"]),
        field(2, &[b"states"]),
        field(4, &[b"Gather"]),
    ];
    let graph = [
        field(1, &[&gather.concat()]),
        field(5, &[&five_by_768, &float, &field(8, &[b"table"]), &field(9, &[&table])]),
        field(11, &[&field(1, &[b"input_ids"])]),
        field(12, &[&field(1, &[b"states"])]),
    ];
    let (ir_version_8, opset_17) = (vec![0x08, 8], field(8, &[&[0x10, 17]]));
    let vocabulary: serde_json::Value = WORDS.into_iter().zip(0..).collect();
    let tokenizer = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    });

    let folder = tempfile::tempdir().unwrap();
    let model = [ir_version_8, opset_17, field(7, &[&graph.concat()])].concat();
    files::write(&folder.path().join("onnx/model.onnx"), &model).unwrap();
    files::write_json(&folder.path().join("tokenizer.json"), &tokenizer).unwrap();
    files::write_json(&folder.path().join("config.json"), &json!({"model_type": "nomic_bert"}))
        .unwrap();
    folder
}

async fn nomic_like_encoder(dimension: Option<usize>) -> Result<Encoder> {
    let folder = nomic_like_folder();
    let services = Services { cache: None, progress: &(), dry_run: None };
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
    let (files, _) = hub::fetch(&model, model.commit, &()).await.unwrap();
    let onnx = Onnx::load(&files, model.preprocessing, &()).unwrap();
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
