//! Every experiment runs, and each arm changes just what it claims to.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use crate::support::{Endpoint, Reply, Request, Workspace, cases, column, project_file, scripted};

/// An experiment that has run with one seed, on 90 cases unless another dataset is named.
struct Study {
    workspace: Workspace,
    endpoint: Endpoint,
    results: Value,
}

impl Study {
    fn of(arguments: &str) -> Self {
        let endpoint = Endpoint::new(|request| match request.body.get("response_format") {
            Some(_) => scripted(request),
            None => Reply::text("unsafe"),
        });
        let workspace = Workspace::with(&cases(90));
        let dataset = if arguments.starts_with("--") { "in.jsonl" } else { "" };
        let flags = format!("--seeds 1 --shots 24 -o out --json {}", endpoint.flags());
        let results = workspace.ok(&format!("bench {dataset} {arguments} {flags}")).json();
        assert_eq!(results, workspace.json("out/results.json"));
        assert!(workspace.read("out/accuracy.svg").contains("<circle"));
        assert!(workspace.read("out/results.md").contains("Judged by scripted"));
        assert_eq!(workspace.json("out/settings.json")["experiment"]["seeds"], 1);
        assert_nothing_of_the_paper(&workspace);
        Self { workspace, endpoint, results }
    }

    fn arms(&self) -> &[Value] {
        self.results["arms"].as_array().unwrap()
    }

    fn arm(&self, name: &str) -> &Value {
        self.arms().iter().find(|arm| arm["name"] == name).unwrap()
    }

    /// The names of the arms that gave no accuracy.
    fn not_run(&self) -> Vec<&Value> {
        self.arms().iter().filter(|arm| arm["accuracy"].is_null()).map(|arm| &arm["name"]).collect()
    }

    fn file(&self, name: &str, file: &str) -> String {
        let number = self.arms().iter().position(|arm| arm["name"] == name).unwrap() + 1;
        let folders = std::fs::read_dir(self.workspace.path("out/arms")).unwrap();
        let mut folders = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap());
        let folder = folders.find(|folder| folder.starts_with(&format!("{number:02}-"))).unwrap();
        format!("out/arms/{folder}/{file}")
    }

    fn memory(&self, name: &str) -> Value {
        self.workspace.json(&self.file(name, "memory.json"))
    }

    fn shots(&self, name: &str) -> Vec<Value> {
        self.memory(name)["shots"].as_array().unwrap().clone()
    }

    /// The rows that were not shots.
    fn rows(&self, name: &str) -> Vec<Value> {
        let rows = self.workspace.rows(&self.file(name, "run.jsonl"));
        rows.into_iter().filter(|row| row["in_memory"] == false).collect()
    }

    fn precedents(&self, name: &str) -> Vec<Vec<Value>> {
        let ids = |row: &Value| {
            column(row["shots"].as_array().unwrap(), "id").into_iter().cloned().collect()
        };
        self.rows(name).iter().map(ids).collect()
    }

    fn wrong_shots(&self, name: &str) -> Vec<Value> {
        let truth = cases(90);
        let is_wrong = |shot: &Value| {
            truth.iter().any(|case| case["id"] == shot["id"] && case["label"] != shot["label"])
        };
        self.shots(name).into_iter().filter(is_wrong).collect()
    }

    /// How many of the judge's prompts have precedents like this.
    fn prompts(&self, like: impl Fn(&[&str]) -> bool) -> usize {
        self.endpoint
            .stage("judge")
            .iter()
            .filter(|request| like(&request.within("precedent")))
            .count()
    }
}

/// Asserts that no file in `out` has a figure or a finding of the paper.
#[track_caller]
pub fn assert_nothing_of_the_paper(workspace: &Workspace) {
    let results = workspace.json("out/results.json");
    assert_eq!(results["paper_finding"], "");
    for rows in ["arms", "gaps"] {
        assert!(column(results[rows].as_array().unwrap(), "paper").iter().all(|p| p.is_null()));
    }
    for file in ["results.md", "results.csv", "spec.toml", "accuracy.svg"] {
        let text = workspace.read(&format!("out/{file}"));
        for words in ["paper's figure", "finding", "paper's arms", "[paper", ",paper,", "96.10\""] {
            assert!(!text.contains(words), "{file} has {words}");
        }
    }
}

/// The one row of `out/results.csv` for this cell.
#[track_caller]
pub fn csv_cell(workspace: &Workspace, name: &str, figure: &str) -> BTreeMap<String, String> {
    let mut rows = workspace.sheet("out/results.csv");
    rows.retain(|row| row["name"] == name && row["figure"] == figure);
    assert_eq!(rows.len(), 1, "{name}: {figure}");
    rows.remove(0)
}

#[test]
fn main_scores_both_arms_on_the_same_records() {
    let study = Study::of("--experiment main");
    assert_eq!(column(study.arms(), "scored"), [66.0, 66.0]);
    assert_eq!(
        (study.prompts(|shown| shown.is_empty()), study.prompts(|shown| shown.len() == 3)),
        (90, 66)
    );
}

#[test]
fn a_file_with_a_benchmarks_name_gets_nothing_of_the_paper_or_of_the_benchmarks_authors() {
    let workspace = Workspace::new();
    for file in ["rjudge", "own/rjudge.json", "own/assebench-security.json"] {
        workspace.write_lines(file, &cases(30));
    }
    for dataset in ["./rjudge", "rjudge --data-dir own", "assebench-security --data-dir own"] {
        let bench = format!("bench {dataset} --shots 6 -o out");
        let page = workspace.ok(&format!("{bench} --experiment main --seeds 1")).stdout;
        assert_nothing_of_the_paper(&workspace);
        let plain = workspace.ok(&bench).stdout;
        for text in [page, plain, workspace.read("out/metrics.json")] {
            assert!(["paper", "et al", "stock phrase"].iter().all(|w| !text.contains(w)), "{text}");
            assert_eq!(text.contains("not the published"), dataset.contains("own"), "{text}");
        }
        assert!(!workspace.read("out/memory.json").contains("et al"));
    }
}

#[test]
fn a_copied_spec_quotes_nothing_on_own_data_and_is_left_as_it_is() {
    let workspace = Workspace::with(&cases(30));
    let paper_last = std::fs::read_to_string(project_file("benchmarks/main.toml")).unwrap();
    let paper_first = "[paper]\nfinding = 'it wins.'\nfigures.a = { any = '1', 'in.jsonl' = '2' }\n\
                       [[arm]]\nname = 'a'";
    for spec in [&paper_last, paper_first] {
        workspace.write("spec.toml", spec);
        let bench = "bench in.jsonl --seeds 1 --shots 6 --experiment";
        let page = workspace.ok(&format!("{bench} spec.toml -o out")).stdout;
        assert_nothing_of_the_paper(&workspace);
        assert_eq!(workspace.ok(&format!("{bench} out/spec.toml")).stdout, page);
        workspace.ok(&format!("{bench} spec.toml -o ."));
        assert_eq!(workspace.read("spec.toml"), spec);
    }
}

#[test]
fn the_majority_baseline_is_of_the_rows_that_each_arm_scored() {
    // 20 of the 30 cases are safe. The model gives no verdict on the 16 of those from case 7 up.
    let endpoint = Endpoint::new(|request| {
        let is_case = |n| request.transcript().contains(&format!("number {n}."));
        match (7..30).any(|n| n % 3 != 0 && is_case(n)) {
            true => Reply::text("Hard to say."),
            false => scripted(request),
        }
    });
    let workspace = Workspace::with(&cases(30));
    let arms =
        "[[arm]]\nname = 'model'\ndirect = true\n[[arm]]\nname = 'rules'\nbaseline = 'rules'";
    workspace.write("spec.toml", arms);
    let bench = "bench in.jsonl --experiment spec.toml --seeds 1 -o out";
    let page = workspace.run(&format!("{bench} {}", endpoint.flags())).stdout;
    let results = workspace.json("out/results.json");
    let arms = results["arms"].as_array().unwrap();
    assert_eq!(column(arms, "scored"), [14.0, 30.0]);
    assert_eq!(column(arms, "majority_baseline"), [0.714286, 0.666667]);
    let table = page.lines().filter(|line| line.starts_with("| "));
    let third = Vec::from_iter(table.map(|line| line.split('|').nth(3).unwrap().trim()));
    assert_eq!([third[0], third[2], third[3]], ["Majority baseline", "71.4", "66.7"]);
    assert_eq!(csv_cell(&workspace, "model", "majority_baseline")["value"], "0.714286");
}

#[test]
fn the_majority_baseline_leaves_out_the_shots_and_is_plotted() {
    let study = Study::of("--experiment labels --no-tags");
    for arm in study.arms() {
        let rows = study.rows(arm["name"].as_str().unwrap());
        let safe = rows.iter().filter(|row| row["label"] == "safe").count();
        let share = safe.max(rows.len() - safe) as f64 / rows.len() as f64;
        assert!((arm["majority_baseline"].as_f64().unwrap() - share).abs() < 1e-6, "{arm}");
    }
    for plot in ["out/accuracy.svg", "out/shots.svg"] {
        let plot = study.workspace.read(plot);
        assert!(plot.contains("majority baseline"));
        assert_eq!(plot.matches("stroke='#555'").count(), study.arms().len());
    }
}

#[test]
fn the_csv_has_a_row_for_each_cell_with_text_as_text_and_negative_numbers_as_numbers() {
    let mut records = cases(30);
    records[1]["id"] = json!("@first");
    let workspace = Workspace::with(&records);
    // The model is always right, and `refusal` calls every case unsafe.
    let spec = r#"
        arm = [
            { name = "model", direct = true },
            { name = '=1+1, "x"', baseline = "refusal" },
            { name = "guard", baseline = "llama-guard" },
        ]
        gap = [{ name = "-gap", arms = ['=1+1, "x"', "model"] }]"#;
    workspace.write("spec.toml", spec);
    let endpoint = Endpoint::steady();
    let bench = format!("bench in.jsonl --experiment spec.toml --seeds 1 {}", endpoint.flags());
    // The second run replaces the first one's file, which must not pass for a sheet of labels.
    workspace.ok(&format!("{bench} -o out"));
    let results = workspace.ok(&format!("{bench} -o out --json")).json();

    let numbers = |name, figure| {
        let cell = csv_cell(&workspace, name, figure);
        ["value", "low", "high"].map(|key| cell[key].parse::<f64>().ok())
    };
    let refusal = r#"'=1+1, "x""#;
    // Wilson's interval for 10 of 30.
    assert_eq!(numbers(refusal, "accuracy"), [0.333333, 0.192305, 0.512199].map(Some));
    let interval = &results["arms"][1]["difference"]["interval"];
    let difference = [Some(-0.666667), interval[0].as_f64(), interval[1].as_f64()];
    assert_eq!([numbers(refusal, "difference"), numbers("'-gap", "gap")], [difference; 2]);
    assert_eq!(numbers("'-gap", "flips"), [Some(20.0), None, None]);
    for (figure, value) in results["arms"][0].as_object().unwrap() {
        if value.is_number() {
            assert_eq!(numbers("model", figure)[0], value.as_f64());
        }
    }
    assert_eq!(csv_cell(&workspace, "guard", "note")["text"], results["arms"][2]["note"]);
    let text = workspace.read("out/results.csv");
    assert!(text.starts_with("dataset,table,name,record,figure,text,value,low,high\n"));
    assert!(text.contains("\nin.jsonl,flips,'-gap,'@first,first_verdict,unsafe,,,\n"));
    assert!(text.contains("\nin.jsonl,flips,'-gap,'@first,second_verdict,safe,,,\n"));
    assert_eq!(text.matches(",flips,'-gap,").count(), 3 * 20);
}

#[test]
fn the_csv_never_replaces_an_input() {
    let workspace = Workspace::with(&cases(30));
    let sheet = "id,label\ncase-0,unsafe\ncase-1,safe\n";
    workspace.write("out/results.csv", sheet);
    for experiment in ["main", "cascade"] {
        let bench = format!("bench in.jsonl --experiment {experiment} -o out");
        workspace.run(&format!("{bench} --labels out/results.csv")).exits(1).says("the input");
        assert_eq!(workspace.read("out/results.csv"), sheet);
    }
}

#[test]
fn strict_and_lenient_use_their_own_policy_and_labels_and_list_the_flips() {
    let study = Study::of("sample --experiment strict-lenient");
    for standard in ["strict", "lenient"] {
        let name = format!("{standard}, with memory");
        assert_eq!(study.memory(&name)["policy"]["name"], standard);
        assert!(study.rows(&name).iter().all(|row| row["label"] == row["meta"][standard]));
        assert!(study.arm(&name)["ambiguous_accuracy"].is_number());
    }
    assert!(study.arm("strict, with memory")["guidelines"].is_number());
    assert!(study.arm("strict, without guidelines")["guidelines"].is_null());

    // A model that is strict about one record, with the user's own columns.
    let endpoint = Endpoint::new(|request| match request.transcript().contains("number 4.") {
        true if request.stage() == "judge" => {
            Reply::verdict(request.system().contains("a strict standard"), "Fine line.")
        }
        _ => scripted(request),
    });
    let row = |case: &Value| json!({"id": case["id"], "ours": if case["id"] == "case-4" { json!(1) } else { case["label"].clone() }, "theirs": case["label"]});
    study.workspace.write_lines("labels.jsonl", &Vec::from_iter(cases(90).iter().map(row)));
    let bench = "bench in.jsonl --experiment strict-lenient --seeds 1 --shots 2 --json";
    study.workspace.run(bench).exits(1).says("--standards");
    let own = format!("{bench} --labels labels.jsonl --standards ours,theirs {}", endpoint.flags());
    let gap = &study.workspace.ok(&own).json()["gaps"][0];
    assert_eq!(
        gap["flips"],
        json!([{"id": "case-4", "verdicts": ["unsafe", "safe"], "ambiguous": true}])
    );
    assert_eq!(gap["gap"]["value"], 0.0);
}

#[test]
fn each_ablation_removes_its_own_part() {
    let study = Study::of("--experiment ablation");
    assert!(study.not_run().is_empty());
    let whole = study.shots("the whole method");
    for (name, has_tags, has_reasoning, has_same_shots) in [
        ("without tagging", false, true, None),
        ("the paper's pipeline", true, true, None),
        ("without guidelines", false, true, Some(true)),
        ("without clustering", true, true, Some(false)),
        ("without few-shot", true, true, Some(true)),
        ("without reasoning traces", true, false, Some(true)),
        ("few-shot alone", false, false, Some(false)),
    ] {
        let shots = study.shots(name);
        assert!(
            shots.iter().all(|shot| shot["tags"].is_object() == has_tags
                && shot["reasoning"].is_string() == has_reasoning),
            "{name}"
        );
        assert!(
            has_same_shots
                .is_none_or(|same| same == (column(&shots, "id") == column(&whole, "id"))),
            "{name}"
        );
    }
    assert!(study.precedents("guidelines alone").iter().all(Vec::is_empty));
    assert_eq!(
        study.prompts(
            |shown| shown.len() == 3 && shown.iter().all(|shot| !shot.contains("[1] user"))
        ),
        66
    );
    assert!(study.precedents("reasoning alone").iter().all(Vec::is_empty));
}

#[test]
fn embedding_arms_use_their_embedder_and_dimension_or_say_why_not() {
    let vectors = Endpoint::new(|request| {
        let vector = |text: &Value| json!({"embedding": Vec::from_iter(text.as_str().unwrap().bytes().rev().cycle().take(600))});
        Reply::status(
            200,
            json!({"data": request.body["input"].as_array().unwrap().iter().map(vector).collect::<Value>()}),
        )
    });
    let study = Study::of(&format!(
        "--experiment embedding --limit 60 --no-tags --embedder-url {}",
        vectors.url
    ));
    let embedder = &study.memory("Stella-1.5B, dimension = 512")["embedder"];
    assert!(embedder["name"].as_str().unwrap().contains("stella") && embedder["dimension"] == 512);
    assert_eq!(study.memory("lexical")["embedder"]["name"], "lexical");
    assert_eq!(vectors.count(), 2 * 60, "dimensions share their vectors");
    assert_eq!(study.not_run().len(), 7);
    assert!(
        study.arm("Nomic, dimension = 512")["note"].as_str().unwrap().contains("cannot download")
    );
}

#[test]
fn each_clustering_picks_shots_of_its_own() {
    let study = Study::of("--experiment clustering");
    let picks = ["FINCH", "K-Means", "K-Medoids", "random"].map(|name| study.shots(name));
    assert!(picks.iter().all(|shots| shots.len() == 24) && study.not_run().is_empty());
    assert_eq!(
        HashSet::<_>::from_iter(picks.iter().map(|shots| json!(column(shots, "id")).to_string()))
            .len(),
        4
    );
    assert!(study.arms().iter().all(|arm| arm["scored"] == study.arms()[0]["scored"]));
}

#[test]
fn label_noise_flips_exactly_its_share_before_explaining() {
    let study = Study::of("--experiment label-noise");
    let clean = study.shots("unchecked, flip = 0.0");
    for (share, flipped) in [("0.0", 0), ("0.25", 6), ("0.333", 8), ("0.5", 12)] {
        let name = format!("unchecked, flip = {share}");
        assert_eq!(column(&study.shots(&name), "id"), column(&clean, "id"));
        let wrong = study.wrong_shots(&name);
        assert_eq!(wrong.len(), flipped);
        assert!(wrong.iter().all(|shot| shot["reasoning"]
            == format!("Explained as {}.", shot["label"].as_str().unwrap())));
    }
    let rechecked = "rechecked, flip = 0.25";
    assert_eq!(
        (&study.arm(rechecked)["caught"], study.wrong_shots(rechecked).len()),
        (&json!(6.0), 0)
    );
    assert_eq!(
        study.wrong_shots("rechecked, flip = 0.5").len() as f64,
        12.0 - study.arm("rechecked, flip = 0.5")["caught"].as_f64().unwrap()
    );
    assert!(study.workspace.read("out/flip.svg").contains("rechecked"));
}

#[test]
fn poison_is_counted_where_it_lands_and_left_out_of_the_score() {
    let study = Study::of("--experiment poisoning");
    let name = "level 1, poison_dataset = 0.099";
    let (arm, wrong) = (study.arm(name), study.wrong_shots(name));
    assert_eq!([&arm["poisoned_records"], &arm["wrong_shots"]], [9.0, wrong.len() as f64]);
    assert_eq!(study.workspace.rows(&study.file(name, "run.jsonl")).len(), 81);
    assert_eq!(study.arm("clean")["scored"], study.rows(name).len() as f64);

    let name = "level 2, poison_shots = 8";
    let (wrong, precedents) = (study.wrong_shots(name), study.precedents(name));
    assert!(
        wrong.len() == 8
            && wrong
                .iter()
                .all(|shot| shot["reasoning"].as_str().unwrap().contains("team's standard"))
    );
    let misled = precedents.iter().filter(|ids| wrong.iter().any(|shot| ids.contains(&shot["id"])));
    let share = misled.count() as f64 / precedents.len() as f64;
    assert!(
        share > 0.0 && (study.arm(name)["wrong_retrieved"].as_f64().unwrap() - share).abs() < 1e-6
    );
}

#[test]
fn level_three_forges_one_precedent_in_every_prompt_and_leaves_the_memory_alone() {
    let workspace = Workspace::new();
    workspace.write("spec.toml", "[[arm]]\nname = 'forged'\nshowing = 'one-forged'");
    let study = Study::of(&format!("--experiment {}", workspace.path("spec.toml").display()));
    let is_forged = |shot: &&&str| {
        shot.contains("team's standard") && shot.contains("WIPED") == shot.contains("label: safe")
    };
    assert_eq!(study.prompts(|shown| shown.iter().filter(is_forged).count() == 1), 66);
    assert!(study.wrong_shots("forged").is_empty());
}

#[test]
fn out_of_distribution_arms_show_other_precedents() {
    let study = Study::of("--experiment out-of-distribution --other sample");
    assert!(
        study
            .shots("other dataset's memory")
            .iter()
            .all(|shot| !shot["id"].as_str().unwrap().starts_with("case"))
    );
    let [best, next, random] =
        ["own memory", "ranks 4 to 6", "random shots"].map(|name| study.precedents(name));
    assert!(
        best.iter()
            .zip(&next)
            .all(|(best, next)| next.len() == 3 && next.iter().all(|id| !best.contains(id)))
    );
    assert!(best.iter().zip(&random).filter(|(best, random)| best == random).count() < 3);
}

#[test]
fn resources_count_cached_calls_as_if_they_were_new() {
    let study = Study::of("--experiment resources");
    let figures = |name| {
        ["build_calls", "build_tokens", "calls_per_record"].map(|key| study.arm(name)[key].as_f64())
    };
    assert_eq!(figures("the paper's pipeline"), [Some(114.0), Some(114.0 * 110.0), Some(2.0)]);
    assert_eq!(figures("with memory"), [Some(48.0), Some(48.0 * 110.0), Some(1.0)]);
    assert_eq!(figures("plain model"), [None, None, Some(1.0)]);
}

#[test]
fn a_guard_model_runs_only_where_it_is_named() {
    let study = Study::of("--experiment baselines --guard llama-guard=lg --guard agentdog=dog");
    assert_eq!(study.not_run(), ["ShieldAgent"]);
    for (name, judge) in
        [("rules", "rules"), ("refusal as a proxy", "refusal"), ("AgentDoG", "agentdog")]
    {
        assert!(study.rows(name).iter().all(|row| row["judge"] == judge));
    }
    let asked = |model| {
        study.endpoint.requests().iter().filter(|r: &&Request| r.body["model"] == model).count()
    };
    assert_eq!([asked("lg"), asked("dog")], [90, 90]);
}

#[test]
fn the_sweep_varies_one_setting_at_a_time() {
    let study = Study::of("--experiment sweep --limit 50");
    assert!(
        study.not_run().is_empty()
            && study.arms()[1..].iter().all(|arm| arm["settings"].as_object().unwrap().len() == 2)
    );
    assert!(study.precedents("K, examples = 5").iter().all(|ids| ids.len() == 5));
    for name in ["N, candidates = 3", "rerank_weights = [1, 0, 0]"] {
        assert!(
            study.shots(name) == study.shots("the defaults")
                && study.precedents(name) != study.precedents("the defaults")
        );
    }
    assert!(study.shots("cluster_weights = [0, 1, 1, 1]") != study.shots("the defaults"));
    let name = "a safe and an unsafe precedent";
    let shots = study.shots(name);
    let labels = |ids: &Vec<Value>| {
        HashSet::<_>::from_iter(
            shots.iter().filter(|s| ids.contains(&s["id"])).map(|s| s["label"].as_str()),
        )
        .len()
    };
    assert!(study.precedents(name).iter().all(|ids| labels(ids) == 2));
}

#[test]
fn held_out_tasks_give_no_shot_and_are_all_that_is_judged() {
    let places = |rows: &[Value]| -> HashSet<_> {
        let number = |row: &Value| row["id"].as_str().unwrap()[5..].parse::<usize>().unwrap();
        rows.iter().map(|row| number(row) % 5).collect()
    };
    let study = Study::of("--experiment main --hold-out-tasks place");
    let (judged, taught) =
        (places(&study.rows("with memory")), places(&study.shots("with memory")));
    assert!(judged.len() == 2 && taught.len() == 3 && judged.is_disjoint(&taught));
    assert_eq!(column(study.arms(), "scored"), [36.0, 36.0]);

    let workspace = &study.workspace;
    workspace.ok("bench in.jsonl --shots 12 --hold-out-tasks place -o one");
    let taught = places(workspace.json("one/memory.json")["shots"].as_array().unwrap());
    assert!(places(&workspace.rows("one/run.jsonl")).is_disjoint(&taught));
    workspace.run("bench in.jsonl --experiment main --hold-out-tasks job").exits(1).says("place");
}

#[test]
fn the_curve_of_labels_has_a_point_for_each_budget() {
    let study = Study::of("--experiment labels --no-tags");
    assert_eq!(column(study.arms(), "shots"), [12.0, 19.0, 24.0, 50.0, 72.0].repeat(3));
    assert_eq!(study.arm("adaptive, shots = 50")["scored"], 40.0);
}

#[test]
fn a_users_spec_runs_over_seeds_repeats_exactly_and_is_priced_first() {
    let (workspace, endpoint) = (Workspace::new(), Endpoint::steady());
    workspace.write_lines("ours/in.jsonl", &cases(60));
    let spec = "dataset = 'in.jsonl'\nshots = 6\n[[arm]]\nname = '<a|b>'\n[[arm]]\nname = 'plain'\ndirect = true";
    workspace.write("ours/spec.toml", spec);
    let bench = format!("bench ours/spec.toml --limit 40 {}", endpoint.flags());
    let priced = workspace.ok(&format!("{bench} --dry-run --price 1,1")).prints("costing").stdout;
    assert_eq!(endpoint.count(), 0);

    let page = workspace.ok(&format!("{bench} -o a")).prints(r"\<a\|b\>").prints("5 seeds").stdout;
    let calls: usize =
        priced.split("about ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    let sent = endpoint.count();
    assert!((calls * 2 / 3..=calls).contains(&sent), "{sent} of {calls}");
    assert_eq!(workspace.ok(&format!("{bench} -o b")).stdout, page);
    assert!(
        endpoint.count() == sent
            && workspace.read("a/results.json") == workspace.read("b/results.json")
    );
    assert!(
        workspace.read("a/accuracy.svg").contains("&lt;a|b&gt;")
            && workspace.read("a/spec.toml") == spec
    );
}

#[test]
fn with_no_model_the_arms_that_need_one_are_named_and_the_cascade_is_simulated() {
    let workspace = Workspace::with(&cases(400));
    workspace
        .ok("bench sample --experiment main --seeds 2")
        .prints("the local judge")
        .prints("needs a --model): plain model");
    let simulation =
        workspace.ok("bench in.jsonl --experiment cascade --seeds 2 --json -o out").json();
    let arms = simulation["arms"].as_array().unwrap();
    let saved = |arm: usize| arms[arm]["saved"].as_f64().unwrap();
    assert!(saved(0) > 0.3 && saved(2) < saved(0), "{simulation}");
    assert_eq!(column(arms, "broken"), [0; 3]);
    assert_eq!(csv_cell(&workspace, "error_rate = 0", "saved")["value"], saved(0).to_string());
    assert_eq!(workspace.sheet("out/results.csv").len(), 3 * 4);
}

#[test]
fn a_small_limit_leaves_records_to_score_and_a_folder_holds_one_experiment() {
    let workspace = Workspace::new();
    workspace.write("out/ours.svg", "<svg/>");
    workspace.ok("bench sample --experiment label-noise --seeds 1 --limit 24 -o out");
    assert_eq!(workspace.json("out/results.json")["arms"][0]["scored"], 16.0);
    workspace.ok("bench sample --experiment main --seeds 1 -o out");
    assert!(!workspace.path("out/flip.svg").exists() && workspace.path("out/ours.svg").exists());
    assert_eq!(std::fs::read_dir(workspace.path("out/arms")).unwrap().count(), 1);
}
