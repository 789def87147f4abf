//! The progress of a run: a bar on a terminal, and one line in a log.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio_util::task::AbortOnDropHandle;

use super::experiment::Experiment;

pub struct Progress {
    bar: ProgressBar,
    ticker: Option<AbortOnDropHandle<()>>,
}

impl Progress {
    pub fn new(label: &str, experiment: &Experiment) -> Progress {
        if !std::io::stderr().is_terminal() {
            eprintln!("{label}: measuring for {}", experiment.duration);
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} s");
        let bar = ProgressBar::new(experiment.duration.0.as_secs())
            .with_style(style.expect("the template is valid"))
            .with_message(label.to_owned());
        bar.tick();
        Progress { bar, ticker: None }
    }

    pub fn start(&mut self) {
        let bar = self.bar.clone();
        self.ticker = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            while Some(bar.position()) < bar.length() {
                tokio::time::sleep(Duration::from_secs(1)).await;
                bar.inc(1);
            }
        })));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
