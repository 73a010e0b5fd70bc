//! What the benchmarks share: limiters set up alike, streams of keys, and a fair way to time them.
#![allow(missing_docs)]

pub mod contenders;
pub mod keys;
pub mod limiters;
pub mod race;
pub mod rows;

/// Whether `name` contains one of the words on the command line, or there are none.
pub fn is_selected(name: &str) -> bool {
    let arguments = std::env::args().skip(1);
    let words: Vec<String> = arguments.filter(|word| !word.starts_with('-')).collect();
    words.is_empty() || words.iter().any(|word| name.contains(word))
}
