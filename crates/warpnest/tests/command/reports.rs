//! The forms of a report, and the settings that shape it.

use crate::lifetime::{json, lifetime};
use crate::{Expect, Folder};

#[test]
fn warnings_can_be_denied_and_findings_accepted() {
    let folder = Folder::new();
    let denied = ["error[exit-with-pending-work]"];
    lifetime(&folder, "warning").env("WARPNEST_DENY", "warnings").fails_saying(66, &denied);
    lifetime(&folder, "warning").env("WARPNEST_DENY", "leak").succeeds();
    lifetime(&folder, "warning").env("WARPNEST_DENY", "leek").fails_saying(2, &["leak"]);

    folder.write("accepted", "api-misuse lifetime.cu:*\n");
    let (_, stderr) =
        lifetime(&folder, "misuse").env("WARPNEST_SUPPRESSIONS", "accepted").ends_with(0);
    assert_eq!(stderr, "");
}

#[test]
fn colour_is_for_terminals() {
    let folder = Folder::new();
    assert!(!lifetime(&folder, "misuse").ends_with(66).1.contains('\x1b'));
    for (no_color, coloured) in [("", true), ("1", false)] {
        let mut terminal =
            folder.command("script --quiet --return --command './lifetime misuse' /dev/null");
        terminal.env("WARPNEST_DEVICE", "cpu").env("TERM", "xterm").env("NO_COLOR", no_color);
        assert_eq!(terminal.ends_with(66).0.contains('\x1b'), coloured);
    }
}

#[test]
fn a_report_that_cannot_be_written_fails_the_run() {
    let folder = Folder::new();
    folder.write("file", "");
    let mut run = lifetime(&folder, "warning");
    run.env("WARPNEST_REPORT", "file/report.json").fails_saying(66, &["cannot write"]);
    run.env("WARPNEST_REPORT", "report.txt").fails_saying(2, &[".json, .sarif or .html"]);
}

#[test]
fn the_page_folds_siblings_and_the_trace_has_their_arrows() {
    let folder = Folder::new();
    let mut run = lifetime(&folder, "family");
    run.env("WARPNEST_REPORT", "page.html").env("WARPNEST_TRACE", "trace.json").succeeds();

    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(page.contains("<span>5,000</span>") && page.contains("limit: 2,048"), "{page}");
    assert!(page.contains("worst case: 5,000"));
    assert!(page.len() < 30_000);

    let trace = json(&folder, "trace.json");
    let events = trace["traceEvents"].as_array().unwrap();
    let count = |phase: &str| events.iter().filter(|event| event["ph"] == phase).count();
    assert_eq!([count("X"), count("s"), count("f")], [5001, 5000, 5000]);
}

#[test]
fn every_function_of_nvidias_library_is_exported() {
    use object::{Object, ObjectSymbol};

    let exports = |path: std::path::PathBuf| -> Vec<Vec<u8>> {
        let bytes = std::fs::read(path).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let defined = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
        defined.map(|symbol| symbol.name_bytes().unwrap().into()).collect()
    };
    let toolkit =
        Folder::new().stand_in().with_file_name("../warpnest/tools").canonicalize().unwrap();
    let libraries =
        ["../lib/libcudart.so.13", "../lib64/libcudart.so.13"].map(|to| toolkit.join(to));
    let theirs = exports(libraries.into_iter().find(|path| path.exists()).unwrap());
    let ours = exports(std::env::current_exe().unwrap().with_file_name("libwarpnest_cudart.so"));
    let functions = theirs.iter().filter(|name| !name.starts_with(b"libcudart"));
    let absent: Vec<_> = functions
        .filter(|name| !ours.contains(name))
        .map(|name| String::from_utf8_lossy(name))
        .collect();
    assert!(theirs.len() > 400 && absent.is_empty(), "{absent:?}");
}
