//! The files of a report as a browser, an XML parser and LaTeX see them.

use std::process::Command;

use super::{common::printed, *};

#[test]
fn names_stay_text_in_every_format() {
    let folder = reported(STUDY);
    let page = read(&folder, "report.html");
    assert!(page.contains("&lt;b&gt;a_1 &amp; 50%"));
    for path in files(&folder, "svg")
        .into_iter()
        .chain([folder.path("out/report.html")])
    {
        let text = fs::read_to_string(&path).unwrap();
        assert!(
            ["<b>", "<i>", "<script"]
                .iter()
                .all(|tag| !text.contains(tag)),
            "{path:?}"
        );
    }
    assert_eq!(
        csv_column(&folder, "bias-beta-x", "method")[..2],
        [MARKUP, "'=1+1"]
    );
    for path in files(&folder, "csv") {
        let mut reader = csv::Reader::from_path(&path).unwrap();
        for record in reader.records() {
            assert!(
                !record
                    .unwrap()
                    .iter()
                    .any(|cell| cell.starts_with(['=', '@'])),
                "{path:?}"
            );
        }
    }
    assert!(read(&folder, "report/bias-beta-x.md").contains(r"\<b\>a\_1 \& 50%\</b\>"));
    assert!(read(&folder, "report/bias-beta-x.tex").contains(r"\& 50\%"));
}

/// The page as Chromium has parsed it, and what it wrote to the console.
fn open_in_chromium(page: &Path) -> (String, Vec<String>) {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    chromium.args(["--disable-sync", "--enable-logging=stderr", "--dump-dom"]);
    chromium.args(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    let output = chromium
        .arg(format!("file://{}", page.display()))
        .output()
        .unwrap();
    assert!(output.status.success());
    let log = String::from_utf8_lossy(&output.stderr);
    let console = log
        .lines()
        .filter(|line| line.contains(":CONSOLE"))
        .map(String::from);
    (String::from_utf8(output.stdout).unwrap(), console.collect())
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_opens_the_page_with_no_errors_and_no_requests() {
    let folder = reported(STUDY);
    let page = folder.path("out/report.html");
    let (document, console) = open_in_chromium(&page);
    assert_eq!(console, [""; 0]);
    assert!(document.contains("&lt;b&gt;a_1 &amp; 50%&lt;/b&gt;") && document.contains("<footer>"));

    // The page's policy turns any request into an error, so no error means no request.
    let with_request = read(&folder, "report.html").replace("<main>", "<img src=x.png><main>");
    fs::write(&page, with_request).unwrap();
    assert!(open_in_chromium(&page).1.concat().contains("x.png"));
}

#[test]
#[ignore = "needs Python"]
fn every_figure_is_well_formed_xml() {
    let folder = reported(STUDY);
    let parse = "import sys, xml.dom.minidom as x; [x.parse(name) for name in sys.argv[1:]]";
    let mut python = Command::new("python3");
    printed(0, python.args(["-c", parse]).args(files(&folder, "svg")));
}

#[test]
#[ignore = "needs pdflatex, booktabs and longtable"]
fn the_latex_tables_compile_and_fit_the_page() {
    for folder in [reported(STUDY), reported(TRIAL), large_report(&["a"], 50)] {
        let tables = files(&folder, "tex").into_iter();
        let tables = tables.map(|path| fs::read_to_string(path).unwrap() + "\\clearpage\n");
        let document = format!(
            "\\documentclass{{article}}\\usepackage{{booktabs,longtable}}\n\
             \\begin{{document}}\n{}\\end{{document}}\n",
            tables.collect::<String>()
        );
        folder.write("paper.tex", &document);
        let mut latex = Command::new("pdflatex");
        latex.args([
            "-halt-on-error",
            "-interaction=nonstopmode",
            "-draftmode",
            "paper.tex",
        ]);
        let log = printed(0, latex.current_dir(folder.folder()));
        assert!(
            !log.contains("Overfull") && !log.contains("too large"),
            "{log}"
        );
    }
}
