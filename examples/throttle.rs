//! Three downloads that share one megabyte a second.

use std::io;

use tidegate::{Throttle, quota};
use tokio::io::{AsyncReadExt, copy, repeat, sink};
use tokio::task::JoinSet;
use tokio::time::Instant;

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let throttle = Throttle::new(quota!("1_000_000/s burst 16_000"));
    let start = Instant::now();
    let mut downloads: JoinSet<io::Result<u64>> = JoinSet::new();
    for size in [250_000, 750_000, 1_000_000] {
        let mut body = throttle.wrap(repeat(0).take(size));
        downloads.spawn(async move {
            let bytes = copy(&mut body, &mut sink()).await?;
            println!("{bytes} bytes done after {:.2?}", start.elapsed());
            Ok(bytes)
        });
    }
    let bytes: u64 = downloads
        .join_all()
        .await
        .into_iter()
        .sum::<io::Result<u64>>()?;
    println!(
        "{:.0} bytes a second in all",
        bytes as f64 / start.elapsed().as_secs_f64()
    );
    Ok(())
}
