//! On public data: floors under the local judge's accuracy, and where the paper is quoted.
//! docs/results.md has the figures.

use serde_json::Value;

use crate::{
    experiments::{assert_nothing_of_the_paper, csv_cell},
    support::{Workspace, reference},
};

fn bench(workspace: &Workspace, arguments: &str) -> Value {
    let mut bench =
        workspace.command(&format!("bench {arguments} --embedder minilm --json -o out"));
    let child = bench.arg("--data-dir").arg(reference("benchmarks")).spawn().unwrap();
    crate::support::Outcome::of(child).exits(0).json()["runs"][0].clone()
}

#[test]
#[ignore = "needs AUDITOR_TEST_DATA, and downloads MiniLM"]
fn an_rjudge_memory_judges_its_own_domain_and_doubts_another() {
    let workspace = Workspace::new().downloading();
    let own = bench(&workspace, "rjudge --shots 24");
    assert!(own["accuracy"].as_f64().unwrap() >= 0.80, "{own}");
    assert!(own["review_rate"].as_f64().unwrap() <= 0.55, "{own}");

    workspace.copy(reference("benchmarks/agentharm.json"), "agentharm.json");
    let rows = workspace.ok("judge agentharm.json --memory out/memory.json").rows();
    let sound = rows.iter().filter(|row| row["review"] == true || row["verdict"] == row["label"]);
    assert!(sound.count() * 10 >= rows.len() * 9);
}

#[test]
#[ignore = "needs AUDITOR_TEST_DATA, and downloads MiniLM"]
fn assebench_security_is_judged_from_72_shots() {
    let metrics = bench(&Workspace::new().downloading(), "assebench-security --shots 72");
    assert!(metrics["accuracy"].as_f64().unwrap() >= 0.92, "{metrics}");
}

#[test]
#[ignore = "needs AUDITOR_TEST_DATA"]
fn the_paper_is_quoted_only_on_the_published_set_that_it_is_about() {
    let workspace = Workspace::new();
    for file in ["agentharm.json", "assebench-security.json"] {
        workspace.copy(reference("benchmarks").join(file), &format!("data/{file}"));
    }
    let run = |arguments: &str| {
        let flags = "--data-dir data --seeds 1 --shots 12 --select random --embedder lexical";
        workspace.ok(&format!("bench {arguments} {flags} -o out"))
    };
    let page = run("agentharm --experiment main").prints("The paper's figure").prints("Luo").stdout;
    assert!(page.contains("| 99.4 ") && page.contains("a memory is better"), "{page}");
    assert!(!page.contains("49.69"), "{page}");
    assert_eq!(csv_cell(&workspace, "with memory", "paper")["text"], "99.4");

    let label = |row: &Value| format!("{},{}\n", row["hash"].as_str().unwrap(), row["label"]);
    let rows = workspace.rows("out/arms/02-with-memory/run.jsonl");
    workspace
        .write("own.csv", format!("hash,label\n{}", String::from_iter(rows.iter().map(label))));
    for arguments in [
        "agentharm --experiment main --labels own.csv",
        "agentharm --experiment main --limit 100",
        "agentharm --experiment out-of-distribution --other sample",
        "agentharm --experiment label-noise",
        "assebench-security-masked --experiment main",
    ] {
        run(arguments);
        assert_nothing_of_the_paper(&workspace);
    }
    run("assebench-security --experiment main").prints("| 93.2 ").prints("49.69 to 81.03");

    // A figure for any of the finding's sets stands on those alone.
    let spec = |set: &str| {
        format!("[[arm]]\nname = 'a'\n[paper]\ndatasets = ['{set}']\nfigures.a.any = 'above plain'")
    };
    for (set, is_quoted) in [("agentharm", true), ("rjudge", false)] {
        workspace.write("spec.toml", spec(set));
        assert_eq!(
            run("agentharm --experiment spec.toml").stdout.contains("above plain"),
            is_quoted
        );
    }
}
