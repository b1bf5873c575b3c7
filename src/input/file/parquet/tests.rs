use std::sync::Arc;

use parquet::{
    basic::Compression,
    data_type::{ByteArray, ByteArrayType},
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};

use crate::input::testing::{entries, outline_of};

/// A column's strings, definition levels and repetition levels.
type Leaf<'a> = (&'a [&'a str], &'a [i16], &'a [i16]);

fn file(fields: &str, leaves: &[Leaf], compression: Compression) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ {fields} }}")).unwrap();
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for &(strings, definitions, repetitions) in leaves {
        let strings: Vec<_> = strings.iter().map(|&text| ByteArray::from(text)).collect();
        let mut column = group.next_column().unwrap().unwrap();
        let typed = column.typed::<ByteArrayType>();
        typed.write_batch(&strings, Some(definitions), Some(repetitions)).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.into_inner().unwrap()
}

fn chats(compression: Compression) -> Vec<u8> {
    let fields = "required group messages (LIST) { repeated group list { required group element {
        required binary role (UTF8);
        optional binary content (UTF8);
        required group tool_calls (LIST) { repeated group list { required group element {
            required binary name (UTF8);
            required group arguments { optional binary path (UTF8); }
        } } }
    } } }";
    let leaves: [Leaf; 4] = [
        (&["user", "assistant", "user"], &[1, 1, 1], &[0, 1, 0]),
        (&["Tidy.", "Hi"], &[2, 1, 2], &[0, 1, 0]),
        (&["rm", "ls"], &[1, 2, 2, 1], &[0, 1, 2, 0]),
        (&["a"], &[1, 3, 2, 1], &[0, 1, 2, 0]),
    ];
    file(fields, &leaves, compression)
}

fn read(bytes: Vec<u8>) -> Vec<Result<Vec<String>, String>> {
    let entries = entries(bytes).into_iter();
    entries.map(|entry| entry.map(|record| outline_of(&record)).map_err(|bad| bad.cause)).collect()
}

#[test]
fn nested_lists_are_assembled_without_their_null_fields() {
    for compression in [Compression::SNAPPY, Compression::ZSTD(Default::default())] {
        let rows: Vec<_> = read(chats(compression)).into_iter().map(Result::unwrap).collect();
        assert_eq!(
            rows,
            [&["user: Tidy.", r#"agent: rm({"path":"a"}) ls({})"#][..], &["user: Hi"]]
        );
    }
}

#[test]
fn json_in_a_string_column_is_parsed() {
    let leaf: Leaf = (&[r#"[{"role": "user", "content": "Hi"}]"#], &[1], &[0]);
    let bytes = file("optional binary chat (UTF8);", &[leaf], Compression::UNCOMPRESSED);
    assert_eq!(read(bytes), [Ok(vec!["user: Hi".into()])]);
}

#[test]
fn a_file_with_no_transcripts_gets_one_message() {
    let leaf: Leaf = (&["a", "b"], &[1, 1], &[0, 0]);
    let bytes = file("optional binary title (UTF8);", &[leaf], Compression::UNCOMPRESSED);
    let [Err(cause)] = &read(bytes)[..] else { panic!() };
    assert!(cause.contains("no column of transcripts"), "{cause}");
}

#[test]
fn a_damaged_file_is_read_or_refused() {
    let whole = chats(Compression::UNCOMPRESSED);
    let [Err(cause)] = &read(whole[..whole.len() - 1].to_vec())[..] else { panic!() };
    assert!(cause.starts_with(super::DAMAGED), "{cause}");
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x55;
        assert!(!read(damaged).is_empty(), "byte {at}");
    }
}

#[test]
fn a_decoders_panic_becomes_an_error() {
    assert_eq!(super::guarded::<()>(|| panic!("out of range")), Err(super::DAMAGED.into()));
}
