//! An experiment's accuracies as SVG: a row for each arm, or lines where a number varies.

use std::{collections::BTreeMap, ops::Range};

use super::{
    figure::Figure,
    results::{ArmResult, ExperimentResults},
};
use crate::text::excerpt;

/// Identifies an SVG file as one of our plots.
pub(crate) const PLOT_MARK: &str = "font-family='Helvetica, Arial, sans-serif' font-size='12'";
const WIDTH: f64 = 720.0;
/// The Okabe-Ito palette, which is safe for colour blindness.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const BASELINE_COLOUR: &str = "#555";

/// The data point of an arm that ran, in percent.
struct DataPoint<'a> {
    arm: &'a ArmResult,
    accuracy: f64,
    interval: [f64; 2],
    majority_baseline: f64,
}

impl<'a> DataPoint<'a> {
    fn of(arm: &'a ArmResult) -> Option<Self> {
        let accuracy = 100.0 * arm.figures.get(&Figure::Accuracy)?;
        let majority_baseline = 100.0 * arm.figures.get(&Figure::MajorityBaseline)?;
        let interval = arm.interval?.map(|end| 100.0 * end);
        Some(Self { arm, accuracy, interval, majority_baseline })
    }

    /// The values that an axis of accuracy has to reach.
    fn extent(&self) -> [f64; 3] {
        [self.interval[0], self.interval[1], self.majority_baseline]
    }
}

impl ExperimentResults {
    /// Each plot's file name and text.
    pub(crate) fn plots(&self) -> Vec<(String, String)> {
        let marks: Vec<_> = self.arms.iter().filter_map(DataPoint::of).collect();
        let mut varied: BTreeMap<&str, Vec<&DataPoint<'_>>> = BTreeMap::new();
        for (mark, (setting, ..)) in
            marks.iter().filter_map(|mark| Some((mark, mark.arm.point.as_ref()?)))
        {
            varied.entry(setting).or_default().push(mark);
        }
        let judge = self.model.as_deref().unwrap_or("local judge");
        let title = format!("{}: {}, {judge}", self.title, self.dataset);
        let lines = varied
            .into_iter()
            .map(|(setting, marks)| (format!("{setting}.svg"), lines(&title, setting, &marks)));
        std::iter::once(("accuracy.svg".into(), rows(&title, &marks))).chain(lines).collect()
    }
}

fn rows(title: &str, marks: &[DataPoint<'_>]) -> String {
    let recall =
        |mark: &DataPoint<'_>| mark.arm.figures.get(&Figure::Recall).map(|recall| 100.0 * recall);
    let longest = marks.iter().map(|mark| mark.arm.name.chars().count().min(50)).max().unwrap_or(0);
    let values = marks.iter().flat_map(|mark| mark.extent().into_iter().chain(recall(mark)));
    let axis = Axis::around(values, 30.0 + 6.6 * longest as f64..WIDTH - 60.0);
    let bottom = 48.0 + 26.0 * marks.len() as f64;
    let mut canvas = Canvas::new(title, bottom + 52.0);
    for tick in axis.ticks() {
        canvas.line([axis.at(tick), 44.0], [axis.at(tick), bottom], "#e3e3e3", 1.0);
        canvas.text([axis.at(tick), bottom + 16.0], "middle", "#555", &tick.to_string());
    }
    for (mark, row) in marks.iter().zip(0..) {
        let y = 60.0 + 26.0 * f64::from(row);
        canvas.text(
            [axis.pixels.start - 14.0, y + 4.0],
            "end",
            "#222",
            &excerpt(&mark.arm.name, 50),
        );
        canvas.line(
            [axis.at(mark.interval[0]), y],
            [axis.at(mark.interval[1]), y],
            COLOURS[0],
            2.0,
        );
        let baseline = axis.at(mark.majority_baseline);
        canvas.line([baseline, y - 8.0], [baseline, y + 8.0], BASELINE_COLOUR, 2.0);
        recall(mark)
            .into_iter()
            .for_each(|recall| canvas.dot([axis.at(recall), y], "none", COLOURS[1]));
        canvas.dot([axis.at(mark.accuracy), y], COLOURS[0], COLOURS[0]);
        canvas.text([WIDTH - 14.0, y + 4.0], "end", COLOURS[0], &format!("{:.1}", mark.accuracy));
    }
    canvas.text([WIDTH - 390.0, bottom + 40.0], "end", BASELINE_COLOUR, "| majority baseline in %");
    canvas.text(
        [WIDTH - 150.0, bottom + 40.0],
        "end",
        COLOURS[0],
        "● accuracy in %, with its 95% interval",
    );
    canvas.text([WIDTH - 14.0, bottom + 40.0], "end", COLOURS[1], "○ unsafe recall in %");
    canvas.finish()
}

fn lines(title: &str, setting: &str, marks: &[&DataPoint<'_>]) -> String {
    const BOTTOM: f64 = 310.0;
    let mut series: Vec<(&str, Vec<(f64, &DataPoint<'_>)>)> = Vec::new();
    for (mark, (_, name, value)) in
        marks.iter().filter_map(|&mark| Some((mark, mark.arm.point.as_ref()?)))
    {
        match series.iter_mut().find(|(known, _)| known == name) {
            Some((_, points)) => points.push((*value, mark)),
            None => series.push((name, vec![(*value, mark)])),
        }
    }
    let values = series.iter().flat_map(|(_, points)| points).map(|&(value, _)| value);
    let x_axis = Axis::around(values, 64.0..WIDTH - 170.0);
    let y_axis = Axis::around(marks.iter().flat_map(|mark| mark.extent()), BOTTOM..64.0);
    let mut canvas = Canvas::new(title, BOTTOM + 52.0);
    canvas.text([14.0, 48.0], "start", "#555", "accuracy in %, with 95% intervals");
    canvas.text([WIDTH - 146.0, 48.0], "start", BASELINE_COLOUR, "— majority baseline");
    canvas.text(
        [x_axis.pixels.start.midpoint(x_axis.pixels.end), BOTTOM + 40.0],
        "middle",
        "#555",
        setting,
    );
    for tick in y_axis.ticks() {
        canvas.line([50.0, y_axis.at(tick)], [WIDTH - 156.0, y_axis.at(tick)], "#e3e3e3", 1.0);
        canvas.text([42.0, y_axis.at(tick) + 4.0], "end", "#555", &tick.to_string());
    }
    x_axis.ticks().for_each(|tick| {
        canvas.text([x_axis.at(tick), BOTTOM + 20.0], "middle", "#555", &tick.to_string())
    });
    for (((name, points), colour), number) in series.iter().zip(COLOURS.iter().cycle()).zip(0..) {
        // Each series is offset sideways, so that the error bars do not overlap.
        let offset = 4.0 * (f64::from(number) - (series.len() - 1) as f64 / 2.0);
        let place = |value, percent| [x_axis.at(value) + offset, y_axis.at(percent)];
        for (at, &(value, mark)) in points.iter().enumerate() {
            // Each point has its own baseline, since arms may be scored on different records.
            let [x, y] = place(value, mark.majority_baseline);
            canvas.line([x - 6.0, y], [x + 6.0, y], BASELINE_COLOUR, 2.0);
            canvas.line(
                place(value, mark.interval[0]),
                place(value, mark.interval[1]),
                colour,
                0.8,
            );
            if let Some(&(next, later)) = points.get(at + 1) {
                canvas.line(place(value, mark.accuracy), place(next, later.accuracy), colour, 2.0);
            }
            canvas.dot(place(value, mark.accuracy), colour, colour);
        }
        canvas.text(
            [WIDTH - 146.0, 70.0 + 20.0 * f64::from(number)],
            "start",
            colour,
            &format!("● {}", excerpt(name, 20)),
        );
    }
    canvas.finish()
}

/// A linear axis that starts and ends on round numbers.
struct Axis {
    step: f64,
    /// The first and last tick, as multiples of `step`.
    ends: [f64; 2],
    pixels: Range<f64>,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, pixels: Range<f64>) -> Self {
        let (low, high) = values
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = if low < high { (low, high) } else { (0.0, high.max(1.0)) };
        let power = 10_f64.powf(((high - low) / 7.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * power);
        let step =
            steps.into_iter().find(|step| (high - low) / step <= 7.0).unwrap_or(10.0 * power);
        Self { step, ends: [(low / step + 1e-9).floor(), (high / step - 1e-9).ceil()], pixels }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.ends[0] as i64..=self.ends[1] as i64)
            .map(|steps| crate::judge::rounded(steps as f64 * self.step))
    }

    fn at(&self, value: f64) -> f64 {
        let share = (value / self.step - self.ends[0]) / (self.ends[1] - self.ends[0]);
        self.pixels.start + share * (self.pixels.end - self.pixels.start)
    }
}

struct Canvas(String);

impl Canvas {
    fn new(title: &str, height: f64) -> Self {
        let title = escaped(&excerpt(title, 85));
        Self(format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
             viewBox='0 0 {WIDTH} {height}' {PLOT_MARK}>\n\
             <title>{title}</title>\n<rect width='100%' height='100%' fill='white'/>\n\
             <text x='14' y='26' font-size='15' font-weight='bold' fill='#222'>{title}</text>\n"
        ))
    }

    fn line(&mut self, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2], colour: &str, width: f64) {
        self.0 += &format!(
            "<path d='M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}' stroke='{colour}' stroke-width='{width}'/>\n"
        );
    }

    fn dot(&mut self, [x, y]: [f64; 2], fill: &str, outline: &str) {
        self.0 += &format!(
            "<circle cx='{x:.1}' cy='{y:.1}' r='3.5' fill='{fill}' stroke='{outline}' stroke-width='1.5'/>\n"
        );
    }

    fn text(&mut self, [x, y]: [f64; 2], anchor: &str, colour: &str, text: &str) {
        self.0 += &format!(
            "<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}' fill='{colour}'>{}</text>\n",
            escaped(text)
        );
    }

    fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
