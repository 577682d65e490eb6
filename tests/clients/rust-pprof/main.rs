//! Serves CPU and heap profiles at the address given, for the scraper to pull.

use std::error::Error;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

use pprof::protos::Message;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[export_name = "_rjem_malloc_conf"]
static MALLOC_CONF: &[u8; 27] = b"prof:true,prof_active:true\0";

#[inline(never)]
fn hot_function() {
    let _held = black_box(vec![1u8; 64 << 20]);
    loop {
        let mut count = 0;
        while black_box(count) < 5_000_000 {
            count += 1;
        }
        thread::sleep(Duration::from_millis(20));
    }
}

fn cpu_profile(seconds: u64) -> Result<Vec<u8>> {
    let guard = pprof::ProfilerGuardBuilder::default()
        .frequency(100)
        .blocklist(&["libc", "libgcc", "pthread", "vdso"])
        .build()?;
    thread::sleep(Duration::from_secs(seconds));
    Ok(guard.report().build()?.pprof()?.write_to_bytes()?)
}

fn heap_profile() -> Result<Vec<u8>> {
    let control = jemalloc_pprof::PROF_CTL
        .as_ref()
        .ok_or("profiling is off")?;
    Ok(control.blocking_lock().dump_pprof()?)
}

fn answer(mut stream: &TcpStream) -> Result<()> {
    let mut lines = BufReader::new(stream).lines();
    let request = lines.next().ok_or("no request")??;
    while !lines.next().ok_or("the request is cut short")??.is_empty() {}
    let path = request.split(' ').nth(1).ok_or("no path")?;
    let body = match path.strip_prefix("/debug/pprof/profile?seconds=") {
        Some(seconds) => cpu_profile(seconds.parse()?)?,
        None if path == "/debug/pprof/heap" => heap_profile()?,
        None => return Err(format!("no route for {path}").into()),
    };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.0 200 OK\r\nContent-Length: {length}\r\n\r\n"
    )?;
    Ok(stream.write_all(&body)?)
}

fn main() -> Result<()> {
    let listener = TcpListener::bind(env::args().nth(1).ok_or("no address")?)?;
    thread::spawn(hot_function);
    for stream in listener.incoming() {
        let stream = stream?;
        thread::spawn(move || answer(&stream).unwrap_or_else(|error| eprintln!("{error}")));
    }
    Ok(())
}
