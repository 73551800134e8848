//! Tagged notes: all comes back, and what a later release adds is passed over.

use super::ledger::{put_notes, read_notes};
use super::v1::tests::{CAUSES, OTHER_OUTCOMES, chosen, decided, memo, notes};
use crate::name::Name;
use crate::otlp::wire::put_bytes;
use crate::record::fleet::{Note, Part};
use crate::record::labelling::Labelling;

fn every_kind() -> Vec<Note> {
    let skipped = CAUSES.map(|cause| decided(chosen().skipped_for(cause)));
    let memos = skipped.into_iter().chain(OTHER_OUTCOMES.map(memo)).map(Note::Memo);
    notes().into_iter().map(|(_, note)| note).chain(memos).collect()
}

fn read(bytes: &[u8]) -> String {
    let mut notes = Vec::new();
    read_notes(bytes, &mut notes).unwrap();
    format!("{notes:?}")
}

#[test]
fn every_kind_of_note_comes_back_as_it_was() {
    let mut bytes = Vec::new();
    put_notes(&every_kind(), &mut bytes);
    assert_eq!(read(&bytes), format!("{:?}", every_kind()));
}

#[test]
fn an_unknown_field_and_an_unknown_kind_are_skipped() {
    let (mut bytes, mut unknown) = (Vec::new(), Vec::new());
    put_bytes(&mut unknown, 900, b"from a later release");
    for note in every_kind() {
        let mut written = Vec::new();
        put_notes(&[note], &mut written);
        let mut message = &written[..];
        prost::decode_length_delimiter(&mut message).unwrap();
        let (kind, mut longer) = (u32::from(message[0] >> 3), Vec::new());
        let fields = crate::otlp::wire::children(message, kind).next().unwrap();
        put_bytes(&mut longer, kind, &[fields, &unknown].concat());
        for message in [&unknown, &longer] {
            prost::encode_length_delimiter(message.len(), &mut bytes).unwrap();
            bytes.extend(message);
        }
    }
    assert_eq!(read(&bytes), format!("{:?}", every_kind()));
}

#[test]
fn each_part_comes_back_with_its_own_labels_however_many_sets_there_are() {
    let Some(Note::Part(part)) = every_kind().into_iter().next() else { panic!("the first is a part") };
    let of_version = |version: u32| {
        let labels = [(Name::new("version"), Name::new(&version.to_string()))].into_iter().collect();
        let labelling = Labelling { labels, ..Labelling::default() };
        Note::Part(Box::new(Part { labelling, ..Part::clone(&part) }))
    };
    let (notes, mut bytes) = (Vec::from_iter((0..100).map(|place| of_version(place / 2 % 40))), Vec::new());
    put_notes(&notes, &mut bytes);
    assert_eq!(read(&bytes), format!("{notes:?}"));
}
