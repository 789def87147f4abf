//! Any text that a correct writer puts in a table comes back as it was.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use crate::reading::rows;

const PIECES: [&str; 14] =
    [",", ";", "|", "\t", " ", "\"", "\n", "#", "%", "\\", "7", "é", "\u{1b}[2J", "\u{9b}"];

#[test]
fn quoted_cells_survive_every_separator_and_line_end() {
    for seed in 0..100 {
        let mut random = StdRng::seed_from_u64(seed);
        let separator = *[",", ";", "|", "\t", " "].choose(&mut random).unwrap();
        let line_end = *["\n", "\r\n", "\r"].choose(&mut random).unwrap();
        let mut content = ["id", "a", "b"].join(separator);
        let mut expected = Vec::new();
        for id in 0..random.random_range(1..=10) {
            let [a, b] = [(); 2].map(|()| {
                let pieces = (0..6).map(|_| *PIECES.choose(&mut random).unwrap());
                pieces.chain(["z"]).collect::<String>()
            });
            let quote = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
            content += &format!("\n{}", [id.to_string(), quote(&a), quote(&b)].join(separator));
            expected.push(json!({"id": id, "fields": {"a": a, "b": b}}));
        }
        assert_eq!(
            rows("objects", &content.replace('\n', line_end)),
            Json::from(expected),
            "{seed}"
        );
    }
}
