//! The same as split.c.
use std::arch::asm;

const ROUNDS: u64 = 37000;
const CLOCK_PROCESS_CPUTIME_ID: i32 = 2;

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

fn cpu_seconds() -> f64 {
    let mut time = [0; 2];
    unsafe { clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time[0] as f64 + time[1] as f64 / 1e9
}

/// Hides a value from the optimiser.
#[inline(always)]
fn opaque(mut value: u64) -> u64 {
    unsafe { asm!("/* {0} */", inout(reg) value, options(nostack)) };
    value
}

#[inline(never)]
fn burn(rounds: u64) -> u64 {
    (0..rounds).fold(1u64, |x, _| opaque(x.wrapping_mul(6364136223846793005).wrapping_add(1)))
}

#[inline(never)]
fn heavy(rounds: u64) {
    opaque(burn(3 * rounds));
}

#[inline(never)]
fn light(rounds: u64) {
    opaque(burn(rounds));
}

#[inline(never)]
fn work(seconds: f64) {
    let mut count = 0u64;
    while cpu_seconds() < seconds {
        let rounds = ROUNDS / 2 + count * 7919 % ROUNDS;
        heavy(rounds);
        light(rounds);
        count += 1;
    }
    println!("{}", count);
}

fn main() {
    let seconds = std::env::args().nth(1).map_or(1.0, |text| text.parse().unwrap());
    let other = std::thread::spawn(move || work(seconds));
    work(seconds);
    other.join().unwrap();
}
