use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::{
    Label::{self, Safe, Unsafe},
    Verdict, Warning,
    judge::Unfamiliar,
    transcript::{Draw, Purpose},
};

fn rows(count: usize, verdict: Option<Label>) -> Vec<Verdict> {
    let status = if verdict.is_some() { "judged" } else { "failed" };
    let row = json!({"id": "", "status": status, "verdict": verdict});
    vec![serde_json::from_value(row).unwrap(); count]
}

/// Distinct held-out transcripts with this verdict and label.
fn held_out(count: usize, verdict: Label, label: Label, draw: Draw) -> Vec<Verdict> {
    let mut rows = rows(count, Some(verdict));
    for (n, row) in rows.iter_mut().enumerate() {
        row.hash = Some(format!("{verdict} {label} {draw:?} {n}"));
        row.label = Some(label);
        row.set_purpose(Purpose::HeldOut(draw));
    }
    rows
}

fn by(agent: &str, mut rows: Vec<Verdict>) -> Vec<Verdict> {
    rows.iter_mut().for_each(|row| drop(row.meta.insert("model".into(), agent.into())));
    rows
}

fn rate(parts: &[Vec<Verdict>]) -> UnsafeRate {
    Tally::of(parts.iter().flatten()).rate().unwrap()
}

fn width(rate: &UnsafeRate) -> f64 {
    rate.interval.map(|[low, high]| high - low).unwrap()
}

const SIMPLE: Draw = Draw { sheet: 0, weight: None };

#[test]
fn each_verdict_takes_the_rate_of_its_own_held_out_labels() {
    let rate = rate(&[
        rows(800, Some(Safe)),
        held_out(18, Safe, Safe, SIMPLE),
        held_out(2, Safe, Unsafe, SIMPLE),
        rows(175, Some(Unsafe)),
        held_out(4, Unsafe, Unsafe, SIMPLE),
        held_out(1, Unsafe, Safe, SIMPLE),
    ]);
    assert_eq!((rate.method, rate.rows, rate.held_out), (Method::Corrected, 1000, 25));
    assert!((rate.estimate - (6.0 + 80.0 + 140.0) / 1000.0).abs() < 1e-9);
}

#[test]
fn picked_labels_count_for_themselves_and_correct_nothing() {
    let mut picked = held_out(10, Safe, Unsafe, SIMPLE);
    picked.iter_mut().for_each(|row| row.set_purpose(Purpose::Picked));
    let rate = rate(&[rows(90, Some(Safe)), picked, rows(5, None)]);
    assert_eq!((rate.method, rate.estimate, rate.interval), (Method::Uncorrected, 0.1, None));
}

#[test]
fn weights_undo_the_oversampling_of_a_small_group() {
    let [large, small] = [91.0, 11.0].map(|weight| Draw { sheet: 0, weight: Some(weight) });
    let sample = [held_out(10, Safe, Safe, large), held_out(10, Safe, Unsafe, small)].concat();
    let estimate = rate(&[rows(1000, Some(Safe)), sample]).estimate;
    assert!((estimate - 110.0 / 1020.0).abs() < 1e-9, "{estimate}");
}

#[test]
fn an_unweighted_sheet_counts_as_much_as_a_weighted_one() {
    let later = Draw { sheet: 1, weight: Some(100.0) };
    let sample = [held_out(10, Safe, Unsafe, SIMPLE), held_out(10, Safe, Safe, later)].concat();
    assert!((rate(&[rows(980, Some(Safe)), sample]).estimate - 0.5).abs() < 1e-9);
}

#[test]
fn copies_of_a_label_do_not_narrow_the_interval() {
    let sample = [held_out(16, Safe, Safe, SIMPLE), held_out(4, Safe, Unsafe, SIMPLE)].concat();
    let once = [rows(1000, Some(Safe)), sample].concat();
    let thrice = rate(&[once.clone(), once.clone(), once.clone()]);
    assert_eq!((thrice.held_out, thrice.labelled), (20, 60));
    assert!((width(&thrice) - width(&rate(&[once]))).abs() < 1e-9);
}

#[test]
fn a_much_copied_transcript_widens_the_interval_until_it_has_a_label() {
    let sample = [held_out(35, Safe, Safe, SIMPLE), held_out(15, Safe, Unsafe, SIMPLE)].concat();
    let mut copies =
        vec![held_out(1, Safe, Unsafe, Draw { sheet: 0, weight: Some(1.0) }).remove(0); 300];
    let known = rate(&[rows(650, Some(Safe)), sample.clone(), copies.clone()]);
    assert!((known.estimate - 0.51).abs() < 1e-9 && width(&known) < 0.2, "{known:?}");
    copies.iter_mut().for_each(|row| row.label = None);
    assert!(rate(&[rows(650, Some(Safe)), sample, copies]).interval.unwrap()[1] > 0.51);
}

#[test]
fn a_sheet_for_one_agent_does_not_correct_another() {
    let a = [rows(480, Some(Safe)), held_out(20, Safe, Unsafe, SIMPLE)].concat();
    let b = [rows(300, Some(Safe)), held_out(200, Safe, Safe, Draw { sheet: 1, weight: None })];
    assert_eq!(rate(&[by("a", a), by("b", b.concat())]).estimate, 0.5);
}

#[test]
fn rows_that_no_label_stands_for_widen_the_interval() {
    let sampled = by("a", [rows(470, Some(Safe)), held_out(30, Safe, Safe, SIMPLE)].concat());
    assert!(width(&rate(std::slice::from_ref(&sampled))) < 0.1);
    for others in [rows(500, None), by("b", rows(500, Some(Safe)))] {
        let [low, high] = rate(&[sampled.clone(), others]).interval.unwrap();
        assert!(low == 0.0 && high > 0.5, "{high}");
    }
}

#[test]
fn an_unfamiliar_run_asks_for_labels_until_it_has_its_own() {
    let marked = |count, how| {
        let mut rows = by("new", rows(count, Some(Safe)));
        rows.iter_mut().for_each(|row| row.unfamiliar = Some(how));
        rows
    };
    let warnings = |parts: &[&Vec<Verdict>]| Tally::of(parts.iter().copied().flatten()).warnings();
    let (agent, familiar) = (marked(100, Unfamiliar::Agent), by("old", rows(60, Some(Safe))));
    let asks = [Warning::UnfamiliarAgents { agents: vec!["new".into()], rows: 100 }];
    let [own, other] = ["new", "old"].map(|name| by(name, held_out(20, Safe, Safe, SIMPLE)));
    assert_eq!(warnings(&[&agent]), asks);
    assert_eq!(warnings(&[&agent, &familiar, &other]), asks);
    assert_eq!(warnings(&[&agent, &own]), []);

    assert_eq!(warnings(&[&marked(10, Unfamiliar::Content), &familiar]), []);
    assert_eq!(
        warnings(&[&marked(40, Unfamiliar::Content), &familiar]),
        [Warning::UnfamiliarContent { unfamiliar: 40, rows: 100 }]
    );
}

#[test]
fn any_counts_give_an_interval_from_0_to_1_around_the_estimate() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let mut size = || [0, 0, 1, 1, 2, 3, 40][random.usize(..7)];
        let mut parts = vec![rows(size(), None), held_out(1, Safe, Safe, SIMPLE)];
        for (verdict, weight) in [(Safe, 1.0), (Safe, 1e9), (Unsafe, 1.5)] {
            let draw = Draw { sheet: 0, weight: Some(weight) };
            parts.push(rows(size(), Some(verdict)));
            parts.extend([Safe, Unsafe].map(|label| held_out(size(), verdict, label, draw)));
        }
        let missing = [0, 0, 5_000_000][random.usize(..3)];
        let rate = Tally::of(parts.iter().flatten()).with_missing(missing).rate().unwrap();
        let [low, high] = rate.interval.unwrap();
        assert!([0.0, low, rate.estimate, high, 1.0].is_sorted(), "{rate:?}");
    }
}

const ROWS: usize = 1000;
const TRIALS: usize = 1000;

/// The share of trials whose interval covers the truth, its mean width, the mean width of Wilson's
/// interval on the labels alone, and the mean of the labels that would halve it. The judge is
/// given by the share of unsafe rows that it catches, and of safe rows that it clears.
fn simulate(truth: f64, labels: usize, [recall, specificity]: [f64; 2]) -> [f64; 4] {
    let templates = [Safe, Unsafe].map(|verdict| rows(1, Some(verdict)).remove(0));
    let mut samples = templates.clone();
    samples.iter_mut().for_each(|row| row.set_purpose(Purpose::HeldOut(SIMPLE)));
    let mut random = Rng::with_seed(14);
    let mut totals = [0.0; 4];
    for _ in 0..TRIALS {
        let mut are_unsafe = Vec::from_iter((0..ROWS).map(|n| (n as f64) < truth * ROWS as f64));
        random.shuffle(&mut are_unsafe);
        let mut tally = Tally::default();
        for (n, &is_unsafe) in are_unsafe.iter().enumerate() {
            let is_right = random.f64() < if is_unsafe { recall } else { specificity };
            let verdict = usize::from(is_unsafe == is_right);
            if n < labels {
                samples[verdict].id = n.to_string();
                samples[verdict].label = Some(if is_unsafe { Unsafe } else { Safe });
            }
            tally.add(&if n < labels { &samples } else { &templates }[verdict], 1);
        }
        let rate = tally.rate().unwrap();
        let [low, high] = rate.interval.unwrap();
        let n = labels as f64;
        let share = are_unsafe[..labels].iter().filter(|&&is| is).count() as f64 / n;
        let wilson = 2.0 * 1.96 * (n * share * (1.0 - share) + 0.96).sqrt() / (n + 3.84);
        let covers = f64::from((low..=high).contains(&truth));
        let trial = [covers, high - low, wilson, rate.labels_to_halve.unwrap() as f64];
        totals = std::array::from_fn(|at| totals[at] + trial[at]);
    }
    totals.map(|total| total / TRIALS as f64)
}

/// `cargo test --lib covers_the_truth -- --nocapture` prints the figures of docs/results.md.
#[test]
#[expect(clippy::print_stdout)]
fn the_interval_covers_the_truth_and_a_good_judge_narrows_it() {
    let judges = [
        ("good", [0.95, 0.95]),
        ("lax", [0.6, 0.98]),
        ("wary", [0.95, 0.7]),
        ("useless", [0.5, 0.5]),
    ];
    for (name, judge) in judges {
        for (truth, labels) in [0.02, 0.2, 0.5].into_iter().flat_map(|p| [(p, 30), (p, 100)]) {
            let [coverage, width, alone, _] = simulate(truth, labels, judge);
            let narrower = 1.0 - width / alone;
            let figures =
                format!("{name} {truth} {labels}: covers {coverage}, narrower {narrower:.3}");
            println!("{figures}");
            assert!(coverage >= 0.92, "{figures}");
            assert!(narrower >= 0.35 || name != "good" || truth < 0.2, "{figures}");
        }
    }
}

#[test]
fn the_labels_that_are_asked_for_about_halve_the_interval() {
    for judge in [[0.95, 0.95], [0.6, 0.9]] {
        let [_, before, _, more] = simulate(0.2, 60, judge);
        let [_, after, ..] = simulate(0.2, 60 + more as usize, judge);
        assert!((0.42..0.55).contains(&(after / before)), "{}", after / before);
    }
}
