//! The progress bar of `alula sql`, on standard error if that is a terminal.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use super::client::Client;

/// A quicker query shows none.
const DELAY: Duration = Duration::from_millis(300);
const PAUSE: Duration = Duration::from_millis(100);
const WIDTH: usize = 30;
const ERASE_LINE: &str = "\r\x1b[2K";

#[derive(Default)]
pub struct Bar {
    is_drawn: Cell<bool>,
}

impl Bar {
    /// Keeps the bar up to date until it is dropped.
    pub async fn follow(&self, client: &mut Client, query_id: &str) -> Infallible {
        let began = Instant::now();
        tokio::time::sleep(DELAY).await;
        // Another server than Alula does not tell.
        while stderr().is_terminal()
            && let Some(now) = client.progress(query_id).await
        {
            let done = ((now.progress * WIDTH as f64) as usize).min(WIDTH);
            let status =
                if now.is_queued { "queued".to_owned() } else { format!("{:3.0}%", (100.0 * now.progress).floor()) };
            let (bar, seconds) = ("█".repeat(done) + &"░".repeat(WIDTH - done), began.elapsed().as_secs_f64());
            eprint!("{ERASE_LINE}{bar} {status}  {seconds:.1} s");
            self.is_drawn.set(true);
            tokio::time::sleep(PAUSE).await;
        }
        std::future::pending().await
    }

    /// Before anything else is written to the terminal.
    pub fn erase(&self) {
        if self.is_drawn.take() {
            eprint!("{ERASE_LINE}");
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.erase();
    }
}
