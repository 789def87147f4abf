//! Files as people and their tools save them, seen through `import --dry-run`.

use serde_json::{Value as Json, json};

use crate::harness::{Ran, Shell};

/// Checks a file with `import SUBJECT_AND_FLAGS --dry-run --json`.
pub fn dry_run(subject_and_flags: &str, content: impl AsRef<[u8]>) -> Ran {
    let shell = Shell::new();
    shell.save("file", content);
    shell.run(&format!("import {subject_and_flags} file --type t --dry-run --json"))
}

#[track_caller]
pub fn rows(subject_and_flags: &str, content: &str) -> Json {
    let ran = dry_run(subject_and_flags, content);
    assert_eq!(ran.code, Some(0), "{content:?}: {}", ran.stderr);
    serde_json::from_str::<Json>(&ran.stdout).unwrap()["first_rows"].take()
}

/// What a column with these cells is stored as.
#[track_caller]
fn stored(flags: &str, heading: &str, cells: &[&str], pointer: &str) -> Json {
    let lines: String = cells.iter().map(|cell| format!("1;2;{cell}\n")).collect();
    let rows = rows(format!("assocs {flags}").trim(), &format!("a;b;{heading}\n{lines}"));
    let cell = |row: &Json| row.pointer(pointer).cloned().unwrap_or_default();
    rows.as_array().unwrap().iter().map(cell).collect()
}

#[test]
fn every_spelling_of_a_bare_edge_list_reads_alike() {
    let expected = json!([
        {"id1": 1, "id2": 2, "time": 0, "fields": {}},
        {"id1": 30, "id2": 4, "time": 0, "fields": {}},
    ]);
    for content in [
        "1,2\n30,4\n",
        "1\t2\n30\t4",
        "1;2\r\n30;4\r\n\r\n",
        "1|2\r30|4\r",
        "  1   2 \n \n 30\t4\n",
        "1, 2\n30 , 4\n",
        "\u{feff}1,2\n30,4\n",
        "\u{feff}\"from\",\"to\"\n\"1\",\"2\"\n\"30\",\"4\"\n",
        "# a \"graph\n% of two\n1 2\n# 5 6\n30 4\n",
        "sep=;\nsrc;dst;\n1;2;\n;;\n30;4;\n;;\n",
        "1,2,\n30,4,\n",
        "Person.id|Person.id\n1|2\n30|4\n",
        "target,source\n2,1\n4,30\n",
        "1.0,2.0\n30.0,4.0\n",
        "1.000e+00 2.000e+00\n3.000e+01 4.000e+00\n",
        "%%MatrixMarket matrix coordinate pattern general\n30 30 2\n1 2\n30 4\n",
        "{\"a\":1,\"b\":2}\r\n\r\n{\"b\":\"4\",\"a\":30}\r\n",
        "\u{feff}{\"id2\":2,\"id1\":1}\n{\"id2\":4,\"id1\":30}",
    ] {
        assert_eq!(rows("assocs", content), expected, "{content:?}");
    }
}

#[test]
fn columns_are_found_by_heading_or_as_named() {
    let expected = json!([{"id1": 1, "id2": 2, "time": 7, "fields": {"stars": 5}}]);
    for heading in ["time", "Timestamp", "created_at", "Created At", "creationDate", "time_ms"] {
        assert_eq!(rows("assocs", &format!("u,v,stars,{heading}\n1,2,5,7")), expected, "{heading}");
    }
    for (flags, content) in [
        ("assocs", "stars,ts,id2,id1\n5,7,2,1\n"),
        ("assocs --columns id1,id2,stars,time", "1 2 5 7\n"),
        ("assocs --columns -,id2,ID1,time,stars", "id,v,u,at,rating\n9,2,1,7,5\n"),
        ("assocs --columns -,id1,id2,time,stars", "x,1,2,7,5\n"),
    ] {
        assert_eq!(rows(flags, content), expected, "{content:?}");
    }
    assert_eq!(stored("", "watch_time", &["90"], "/fields/watch_time"), json!([90]));
}

#[test]
fn an_object_takes_its_id_from_the_column_headed_id_or_else_the_first() {
    let expected = json!([{"id": 7, "fields": {"tag": "#rust", "time": 3}}]);
    for content in ["user_id,tag,time\n7,#rust,3\n", "tag,time,ID\n# a comment\n#rust,3,7\n"] {
        assert_eq!(rows("objects", content), expected, "{content:?}");
    }
    assert_eq!(
        rows("objects --id-space 2", "7\n"),
        json!([{"id": (2_i64 << 44) + 7, "fields": {}}])
    );
}

#[test]
fn times_become_unix_milliseconds() {
    let millis = 1_706_693_400_250_i64;
    for cell in [
        "1706693400.25",
        "1706693400250",
        "1706693400250999",
        "1706693400250999999",
        "1.7066934002500e+09",
        "2024-01-31T09:30:00.250Z",
        "2024-01-31 09:30:00.2509",
        "2024-01-31 10:30:00.25+01",
        "2024-01-31 04:30:00.25 -0500",
        "2024/01/31 09:30:00.25 UTC",
    ] {
        assert_eq!(stored("", "time", &[cell], "/time"), json!([millis]), "{cell}");
    }
    for (flags, cells, expected) in [
        ("", ["1970-01-02", "1969-12-31"], json!([86_400_000, -86_400_000])),
        ("", ["99999999", "-3.9"], json!([99_999_999, -3])),
        ("", ["5", "100000000"], json!([5_000, 100_000_000_000_i64])),
        ("--time-unit s", ["5", "6"], json!([5_000, 6_000])),
        ("--time-unit ms", ["5", "1706693400"], json!([5, 1_706_693_400])),
        ("--time-unit us", ["5999", "0"], json!([5, 0])),
    ] {
        assert_eq!(stored(flags, "time", &cells, "/time"), expected, "{cells:?}");
    }
}

#[test]
fn fields_are_typed_by_their_whole_column() {
    for (cells, expected) in [
        (["1", "-20", ""], json!([1, -20, null])),
        (["1", "2.5", "1e3"], json!([1.0, 2.5, 1000.0])),
        (["1.250", "0.5", "\\N"], json!([1.25, 0.5, null])),
        (["true", "FALSE", "True"], json!([true, false, true])),
        (["10001", "01234", "0"], json!(["10001", "01234", "0"])),
        (["+4915112345678", "1", "2"], json!(["+4915112345678", "1", "2"])),
        (["1.50", "NaN", "true"], json!(["1.50", "NaN", "true"])),
        (["9007199254740993", "1", "2"], json!([9_007_199_254_740_993_i64, 1, 2])),
        (["9007199254740993", "1.5", "2"], json!(["9007199254740993", "1.5", "2"])),
        (["99999999999999999999", "1", "2"], json!(["99999999999999999999", "1", "2"])),
        (
            [" \"a; \"\"b\"\"\"", "\"c\r\n# d\"", "\"e\" f"],
            json!(["a; \"b\"", "c\n# d", "\"e\" f"]),
        ),
    ] {
        assert_eq!(stored("", "x", &cells, "/fields/x"), expected, "{cells:?}");
    }
}

#[test]
fn a_decimal_mark_reads_numbers_and_leaves_text() {
    for (mark, cells, expected) in [
        ("comma", ["1,5", "3.000", "-1\u{a0}234,25"], json!([1.5, 3000.0, -1234.25])),
        ("comma", ["3.000", "7", "1.000.000"], json!([3000, 7, 1_000_000])),
        ("point", ["3.000", "1,234.5", "7"], json!([3.0, 1234.5, 7.0])),
        ("comma", ["1,5", "1,2,3", "3.000"], json!(["1,5", "1,2,3", "3.000"])),
    ] {
        assert_eq!(stored(&format!("--decimal {mark}"), "x", &cells, "/fields/x"), expected);
    }
    assert_eq!(rows("objects --decimal comma", "id;x\n1.000;a\n")[0]["id"], 1000);
}

#[test]
fn json_keeps_strings_as_strings_and_nested_values_as_text() {
    let content = r#"{"id": 1, "pin": "1234", "n": 1, "gone": null}
                     {"id": 2, "n": 2.5, "tags": ["a", {"b": 1}], "name": "Zo\u00eb"}"#;
    let expected = json!([
        {"id": 1, "fields": {"pin": "1234", "n": 1.0}},
        {"id": 2, "fields": {"n": 2.5, "tags": r#"["a", {"b": 1}]"#, "name": "Zoë"}},
    ]);
    assert_eq!(rows("objects", content), expected);
}

#[test]
fn a_reading_that_may_surprise_comes_with_a_warning() {
    for (content, words) in [
        ("a;b;price\n1;2;1,5\n", ["\"price\"", "line 2 has \"1,5\"", "--decimal comma"]),
        ("a,b,age\n1,2,30\n1,3,41\n1,4,n/a\n", ["\"age\"", "as strings", "line 4 has \"n/a\""]),
        ("a,b,date\n1,2,45296.4\n", ["\"date\"", "kept as they are", "serial day numbers"]),
    ] {
        dry_run("assocs", content).fails(0, &words);
    }
    assert_eq!(dry_run("assocs", "a,b,note\n1,2,hello\n1,3,12\n1,4,bye\n").stderr, "");
}
