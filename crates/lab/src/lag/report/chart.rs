//! One look for every chart. charts-rs draws them as SVG, so the page needs no script.

use anyhow::Result;
use charts_rs::{
    Align, AxisScale, BarChart, ChartBase, Color, LegendCategory, LineChart, Series, Symbol,
};

/// Okabe and Ito's, which colour-blind readers can tell apart.
const PALETTE: [&str; 8] =
    ["#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31", "#b8ab1f"];
const FAULT_COLOUR: &str = "#4b5563";
const FONT: &str = "Roboto, Helvetica, Arial, sans-serif";
/// Where a log axis of milliseconds starts: about one round trip on loopback.
const LEAST_MILLIS: f32 = 0.1;

pub const HALF: f32 = 540.0;
pub const FULL: f32 = 1100.0;

pub enum X {
    /// The axis' title, and what each point is.
    Labels(String, Vec<String>),
    /// The same, drawn as bars.
    Bars(String, Vec<String>),
    Seconds {
        at: Vec<f64>,
        end: f64,
        faults: Vec<(f64, String)>,
    },
}

#[derive(Clone, Copy)]
pub enum Y {
    LogMillis,
    Linear(&'static str),
}

pub struct Chart {
    pub title: String,
    /// One sentence on how to read it.
    pub caption: &'static str,
    pub width: f32,
    pub x: X,
    pub y: Y,
    pub series: Vec<(String, Vec<Option<f64>>)>,
}

impl Chart {
    pub fn svg(&self) -> Result<String> {
        let least = if matches!(self.y, Y::LogMillis) { LEAST_MILLIS } else { 0.0 };
        let series = self.series.iter().map(|(name, values)| {
            let values = values.iter().map(|value| value.map(|value| least.max(value as f32)));
            Series::new_nullable(name.clone(), values.collect())
        });
        let LineChart { mut base, mut y_axis_configs } =
            LineChart::new(series.collect(), Vec::new());
        self.style(&mut base);

        let values = base.series_list.iter().flat_map(|series| series.data.iter().flatten());
        let greatest = values.copied().fold(least, f32::max);
        let axis = &mut y_axis_configs[0];
        let (most, title) = match self.y {
            Y::LogMillis => {
                let decades = (greatest / least).log10().ceil().max(1.0);
                (axis.scale, axis.split_number) = (AxisScale::Log(10.0), decades as usize);
                // A hair inside, since the library rounds outwards to a power of ten.
                (least * 10f32.powf(decades) * 0.999, "milliseconds, log scale")
            }
            Y::Linear(title) => {
                axis.split_number = 5;
                (round_up(greatest), title)
            }
        };
        (axis.min, axis.max, axis.title) = (Some(least), Some(most), Some(title.into()));
        (axis.font.size, axis.width) = (12.0, Some(42.0));

        match &self.x {
            X::Labels(title, labels) | X::Bars(title, labels) => {
                (base.x_axis.title, base.x_axis.data) = (title.clone(), labels.clone());
                base.tooltip.show = true;
            }
            X::Seconds { at, end, faults } => {
                (base.x_axis.title, base.x_axis.values) = ("seconds".into(), at.clone());
                (base.x_axis.min, base.x_axis.max) = (Some(0.0), Some(*end));
                (base.series.symbol, base.series.stroke_width) = (Some(Symbol::None), 1.6);
                for (at, name) in faults {
                    base.series_list.push(Series {
                        x_values: Some(vec![*at; 2]),
                        stroke_dash_array: Some("5,4".into()),
                        index: Some(PALETTE.len()),
                        ..Series::new(format!("{at:.1} s: {name}"), vec![least, most])
                    });
                }
            }
        }
        Ok(match self.x {
            X::Bars(..) => BarChart { base, y_axis_configs, ..Default::default() }.svg()?,
            _ => LineChart { base, y_axis_configs }.svg()?,
        })
    }

    fn style(&self, base: &mut ChartBase) {
        (base.width, base.height) = (self.width, 340.0);
        base.margin = (8.0, 8.0, 20.0, 6.0).into();
        base.font_family = FONT.into();
        base.series.colors = PALETTE.into_iter().chain([FAULT_COLOUR]).map(Color::from).collect();
        (base.title.text, base.title.align) = (self.title.clone(), Align::Left);
        (base.title.font.size, base.title.font.weight) = (15.0, Some("bold".into()));
        base.legend.margin = Some((0.0, 30.0, 0.0, 14.0).into());
        (base.legend.align, base.legend.category) = (Align::Left, LegendCategory::RoundRect);
        (base.legend.font.size, base.x_axis.font.size) = (12.0, 12.0);
    }
}

/// The least of 1, 2, 5, 10, 20 and so on that is not below `value`.
fn round_up(value: f32) -> f32 {
    let power = 10f32.powf(value.max(1.0).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|step| step * power)
        .into_iter()
        .find(|top| *top >= value)
        .unwrap_or(10.0 * power)
}
