//! What one container has used since that was last reported.

use std::time::{Duration, Instant};

use heddle_wire::container_use::ContainerUse;

#[derive(Default)]
pub struct UseMeter {
    /// The last sample: its time, its memory in MiB, and its cores.
    last: Option<(Instant, f64, f64)>,
    seconds: f64,
    mb_seconds: f64,
    core_seconds: f64,
    peak_mb: f64,
    peak_cores: f64,
    is_closed: bool,
}

pub struct Sample {
    pub mb: f64,
    /// With what its largest process has held at any time.
    pub peak_mb: f64,
    pub cpu_seconds: f64,
    /// How long its processes have run, if that is less than the time between scans.
    pub age: Duration,
}

impl UseMeter {
    fn count(&mut self, seconds: f64, mb: f64, cores: f64) {
        self.seconds += seconds;
        self.mb_seconds += mb * seconds;
        self.core_seconds += cores * seconds;
    }

    pub fn add(&mut self, sample: &Sample, now: Instant) {
        let seconds = self.last.map_or(sample.age, |(at, ..)| now - at).as_secs_f64().max(0.001);
        let cores = sample.cpu_seconds / seconds;
        self.count(seconds, sample.mb, cores);
        self.last = Some((now, sample.mb, cores));
        // The kernel counts CPU in hundredths of a second, which says little of a shorter time.
        self.peak_cores = self.peak_cores.max(sample.cpu_seconds / seconds.max(1.0));
        self.peak_mb = self.peak_mb.max(sample.peak_mb);
    }

    /// Fills in the figures. The last sample of a container that `has_ended` stands for the time since.
    pub fn take(&mut self, report: ContainerUse, has_ended: bool, now: Instant) -> Option<ContainerUse> {
        if std::mem::replace(&mut self.is_closed, has_ended) {
            return None;
        }
        if let Some((at, mb, cores)) = self.last.filter(|_| has_ended) {
            self.count((now - at).as_secs_f64().min(LONGEST_TAIL), mb, cores);
        }
        let Self { seconds, mb_seconds, core_seconds, peak_mb, peak_cores, .. } =
            std::mem::replace(self, Self { last: self.last, is_closed: has_ended, ..Self::default() });
        let mean = |sum: f64| if seconds > 0.0 { (sum / seconds) as f32 } else { 0.0 };
        (seconds > 0.0 || report.ran_out_of_memory).then(|| ContainerUse {
            millis: (seconds * 1000.0) as u32,
            mean_mb: mean(mb_seconds),
            mean_cores: mean(core_seconds),
            peak_mb: peak_mb.ceil() as u32,
            peak_cores: peak_cores as f32,
            ..report
        })
    }
}

/// In seconds. An end is reported at once, unless the server is away.
const LONGEST_TAIL: f64 = 3.0;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_reported_once_for_each_stretch_and_never_without_a_sample() {
        let (mut meter, start) = (UseMeter::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let sample =
            |mb, cpu_seconds| Sample { mb, peak_mb: mb + 10.0, cpu_seconds, age: Duration::from_secs(1) };
        let figures = |it: ContainerUse| (it.millis, it.mean_mb, it.peak_mb, it.mean_cores);
        assert_eq!(meter.take(ContainerUse::default(), false, at(0)), None);

        meter.add(&sample(100.0, 1.0), at(1));
        meter.add(&sample(500.0, 1.0), at(4));
        assert_eq!(
            meter.take(ContainerUse::default(), false, at(4)).map(figures),
            Some((4000, 400.0, 510, 0.5))
        );

        assert_eq!(
            meter.take(ContainerUse::default(), true, at(6)).map(|it| (it.millis, it.mean_mb)),
            Some((2000, 500.0))
        );
        assert_eq!(meter.take(ContainerUse::default(), true, at(7)), None);
    }
}
