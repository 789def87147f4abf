//! Files that are bad or ambiguous get a message with the line, the cause and the remedy.

use crate::harness::Shell;
use crate::reading::dry_run;

#[test]
fn where_a_guess_could_be_wrong_the_user_decides() {
    let cases: [(&str, &[&str]); 8] = [
        ("1 2 3\n", &["3 columns and no header", "--columns id1,id2,time"]),
        ("id,user,post\n1,2,3\n", &["headed \"id\"", "--columns=\"-,id1,id2\""]),
        (",src,dst\n0,2,3\n", &["may number the rows", "--columns=\"-,id1,id2\""]),
        (
            "a,b,created_at,updated_at\n1,2,3,4\n",
            &["\"created_at\" and \"updated_at\"", "--columns"],
        ),
        ("timestamp,user,item\n1,2,3\n", &["headed like a time", "--columns"]),
        ("a,b,time\n1,2,1706693400000\n1,3,1706693400\n", &["line 3", "seconds", "--time-unit"]),
        ("a;b;views\n1;2;30\n1;3;3.000\n", &["\"views\"", "line 3", "--decimal comma"]),
        ("a,b,x,x\n1,2,3,4\n", &["two columns are called \"x\"", "--columns"]),
    ];
    for (content, words) in cases {
        dry_run("assocs", content).fails(1, words);
    }
    dry_run("objects", "1,Ada\n").fails(1, &["no header", "--columns id,name"]);
}

#[test]
fn a_bad_row_is_reported_by_line_and_cause() {
    for (row, cause) in [
        ("x,2,3,n", "column \"a\": \"x\" is not an id"),
        ("1,-2,3,n", "column \"b\": \"-2\" is not an id"),
        ("1,2.5,3,n", "\"2.5\" is not an id"),
        ("1,2.000,3,n", "--decimal comma"),
        ("1,,3,n", "the id is missing"),
        ("#N/A,2,3,n", "\"#N/A\" is not an id"),
        ("9223372036854775808,2,3,n", "does not fit in 64 bits"),
        ("4.39805E+12,2,3,n", "lost its last digits"),
        ("1,2,01/02/2024,n", "write dates year first"),
        ("1,2,2024-02-30,n", "is not a time"),
        ("1,2,,n", "the time is missing"),
        ("1,2,3", "expected 4 comma-separated cells but found 3"),
        ("1,2,3,n,o", "needs quotes"),
        ("1,2,3,\"n", "never closes it"),
    ] {
        let content =
            format!("a,b,time,note\r\n\r\n1,2,3,\"two\r\nlines\"\r\n{row}\r\n5,6,7,\"m\"\r\n");
        dry_run("assocs", content).fails(1, &["line 5:", cause]);
    }
}

#[test]
fn a_file_that_is_no_table_is_named_for_what_it_is() {
    let cases: [(&[u8], &str); 9] = [
        (b"", "no rows"),
        (b"a,b\n", "a header but no rows"),
        (b"Followers in May\n\na,b,time\n1,2,3\n", "title or notes above"),
        (b"Followers in May,,\na,b,time\n1,2,3\n", "title or notes above"),
        (b"1\n2\n", "needs two ids"),
        (b"a,b,name\n1,2,Zo\xeb\n", "line 2 is not UTF-8"),
        (b"\xff\xfe1\x00,\x002\x00", "line 1 is not UTF-8"),
        (b"[{\"a\": 1, \"b\": 2}]", "jq -c '.[]'"),
        (b"{\"a\": 1, \"b\": 2}\n{\"a\": 1,\n", "line 2 is not one whole JSON object"),
    ];
    for (content, cause) in cases {
        dry_run("assocs", content).fails(1, &[cause]);
    }
    Shell::new().run("import assocs gone.csv --type t --dry-run").fails(1, &["gone.csv", "open"]);
    Shell::new().run("import assocs . --type t --dry-run").fails(1, &["folder"]);
}

#[test]
fn flags_must_fit_the_file() {
    for (flags, cause) in [
        ("--columns id1,id2,time", "names 3 columns"),
        ("--columns id1,time", "which column is id2"),
        ("--time-unit s", "no column is headed like a time"),
        ("--id2-space 1", "does not fit in an id space"),
    ] {
        dry_run(&format!("assocs {flags}"), "1,17592186044416\n").fails(1, &[cause]);
    }
    dry_run("assocs --id1-space 256", "1,2\n").fails(2, &["1 to 255"]);
    dry_run("assocs --time-unit s", "a,b,time\n1,2,9300000000000000\n")
        .fails(1, &["line 2", "64 bits"]);
}

#[test]
fn limits_are_exact_and_met_before_any_write() {
    let with_note = |bytes: usize| format!("a,b,n,note\n1,2,3,x\n1,3,4,{}\n", "x".repeat(bytes));
    let room = (64 << 10) - "n".len() - 8 - "note".len();
    assert_eq!(dry_run("assocs", with_note(room)).code, Some(0));
    dry_run("assocs", with_note(room + 1)).fails(1, &["line 3", "the limit is 65536"]);
    dry_run("objects", with_note(1 << 20)).fails(1, &["line 3", "the limit is 1048576"]);
    dry_run("objects", "x".repeat(9 << 20)).fails(1, &["line 1 is longer than 8 MiB"]);

    let many = dry_run("assocs", format!("1,2\n{}", "1,x\n".repeat(500)));
    many.fails(1, &["500 bad rows", "line 11:"]);
    assert_eq!(many.stderr.lines().count(), 11);
}
