//! A line chart as SVG.

use maud::{Markup, html};

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 240.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = 24.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 44.0;
const ABOUT_SO_MANY_TICKS: f64 = 5.0;

pub struct Line {
    pub name: &'static str,
    pub points: Vec<(f64, f64)>,
}

/// From zero to a round figure.
struct Axis {
    step: f64,
    ticks: u32,
}

impl Axis {
    fn over(values: impl Iterator<Item = f64>) -> Self {
        let most = Some(values.fold(0.0, f64::max)).filter(|&most| most > 0.0).unwrap_or(1.0);
        let rough = most / ABOUT_SO_MANY_TICKS;
        let power = 10_f64.powf(rough.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
        // A run lasts a moment longer than it was meant to, which is not worth a further tick.
        Self { step, ticks: (most / step - 0.01).ceil() as u32 }
    }

    /// How far along the axis a value lies, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        value / (self.step * f64::from(self.ticks))
    }

    fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        (0..=self.ticks)
            .map(move |tick| f64::from(tick) * self.step)
            .map(move |value| (value, format!("{value:.decimals$}")))
    }
}

pub fn chart(title: &str, x_title: &str, lines: &[Line]) -> Markup {
    let points = || lines.iter().flat_map(|line| &line.points);
    let (across, up) = (Axis::over(points().map(|point| point.0)), Axis::over(points().map(|point| point.1)));
    let x = |value| format!("{:.1}", LEFT + across.share(value) * (WIDTH - LEFT - RIGHT));
    let y = |value| format!("{:.1}", HEIGHT - BOTTOM - up.share(value) * (HEIGHT - BOTTOM - TOP));
    html! {
        figure {
            figcaption {
                strong { (title) }
                @for (number, line) in lines.iter().enumerate().filter(|_| lines.len() > 1) {
                    span class={ "line" (number) } { (line.name) }
                }
            }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(title) {
                @for (value, label) in up.labels() {
                    line x1=(LEFT) x2=(WIDTH - RIGHT) y1=(y(value)) y2=(y(value)) {}
                    text x=(LEFT - 8.0) y=(y(value)) dy="4" text-anchor="end" { (label) }
                }
                @for (value, label) in across.labels() {
                    text x=(x(value)) y=(HEIGHT - BOTTOM + 18.0) text-anchor="middle" { (label) }
                }
                text x=(LEFT.midpoint(WIDTH - RIGHT)) y=(HEIGHT - 4.0) text-anchor="middle" { (x_title) }
                @for (number, line) in lines.iter().enumerate() {
                    g class={ "line" (number) } {
                        polyline points={ @for &(at, value) in &line.points { (x(at)) "," (y(value)) " " } } {}
                        @for &(at, value) in &line.points {
                            circle cx=(x(at)) cy=(y(value)) r="2" { title { (format!("{}: {value:.1} at {at:.0}", line.name)) } }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_has_round_ticks_that_reach_its_largest_value() {
        let labels =
            |most: f64| Axis::over([most].into_iter()).labels().map(|(_, label)| label).collect::<Vec<_>>();
        assert_eq!(labels(2300.0), ["0", "500", "1000", "1500", "2000", "2500"]);
        assert_eq!(labels(0.35), ["0.0", "0.1", "0.2", "0.3", "0.4"]);
        assert_eq!(labels(0.0).last().unwrap(), "1.0");
    }
}
