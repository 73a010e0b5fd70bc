//! Opens the log, and shows progress through a long one.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// A shorter log is done before a bar could be read.
const BYTES_BEFORE_BAR: u64 = 4 << 20;

/// The log's bytes. Dropping it clears the progress bar.
pub struct Input {
    source: Box<dyn Read>,
    bar: ProgressBar,
    bar_is_due: bool,
}

impl Input {
    pub fn open(path: &Path, show_progress: bool) -> io::Result<Self> {
        let (source, length): (Box<dyn Read>, _) = if is_stdin(path) {
            (Box::new(io::stdin().lock()), None)
        } else {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            (Box::new(file), metadata.is_file().then_some(metadata.len()))
        };
        let template = match length {
            Some(_) => "{wide_bar} {bytes}/{total_bytes}, {eta} left",
            None => "{spinner} {bytes} read",
        };
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("both templates are valid"))
            .with_finish(ProgressFinish::AndClear);
        Ok(Self {
            source,
            bar,
            bar_is_due: show_progress,
        })
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        if self.bar_is_due && self.bar.position() >= BYTES_BEFORE_BAR {
            self.bar_is_due = false;
            // This target draws nothing unless standard error is a terminal.
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(length as u64);
        Ok(length)
    }
}

/// What messages call the log.
pub fn name(path: &Path) -> String {
    if is_stdin(path) {
        return "standard input".into();
    }
    path.display().to_string()
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
