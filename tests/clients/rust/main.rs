//! An ordinary Rust program with the Pyroscope SDK. Its argument is the server's URL.
use std::time::{Duration, Instant};

use pyroscope::backend::{pprof_backend, BackendConfig, PprofConfig};
use pyroscope::pyroscope::PyroscopeAgentBuilder;

#[inline(never)]
fn hot_function() -> u64 {
    let (mut i, mut total) = (0, 0);
    while i < 20_000_000 {
        total ^= i;
        i += 1;
    }
    total
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("no URL")?;
    let backend = pprof_backend(PprofConfig::default(), BackendConfig::default());
    let agent = PyroscopeAgentBuilder::new(url, "rust-app", 100, "pyroscope-rs", "2.1.5", backend)
        .tags(vec![("env", "test")])
        .upload_interval(Duration::from_secs(2))
        .build()?
        .start()?;
    let (add_tag, _) = agent.tag_wrapper();
    add_tag("route".into(), "checkout".into())?;
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(600) {
        std::hint::black_box(hot_function());
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
