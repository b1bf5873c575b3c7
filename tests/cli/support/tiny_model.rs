//! An ONNX embedder of five words, whose graph looks each token's state up in a table.

use serde_json::{Value, json};

const WORDS: [&str; 5] = ["[UNK]", "clustering", ":", "delete", "backups"];
pub const WIDTH: usize = 768;

pub fn state(word: usize) -> Vec<f32> {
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

pub fn graph() -> Vec<u8> {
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
    [ir_version_8, opset_17, field(7, &[&graph.concat()])].concat()
}

pub fn tokeniser() -> Vec<u8> {
    let vocabulary: Value = WORDS.into_iter().zip(0..).collect();
    let tokeniser = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    });
    tokeniser.to_string().into()
}
