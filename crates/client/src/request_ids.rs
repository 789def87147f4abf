//! Request ids that no other client makes, and that the database stores cheaply.

use std::sync::atomic::{AtomicU64, Ordering};

const DIGITS: &[u8; 64] = b"-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
const DIGIT_BITS: u32 = 6;

/// A random prefix and a counter of fixed width. Runs of 4,096 ids differ only in their last two
/// bytes, so they are neighbours in the index: see `taograph_model::RequestKey::of`.
#[derive(Debug)]
pub struct RequestIds {
    prefix: String,
    next: AtomicU64,
}

impl RequestIds {
    pub fn new() -> RequestIds {
        RequestIds { prefix: digits(rand::random(), 16).collect(), next: AtomicU64::new(0) }
    }

    pub fn next(&self) -> String {
        let serial = self.next.fetch_add(1, Ordering::Relaxed);
        self.prefix.chars().chain(digits(serial.into(), 10)).collect()
    }
}

fn digits(number: u128, width: u32) -> impl Iterator<Item = char> {
    let digit = move |place| DIGITS[(number >> (place * DIGIT_BITS)) as usize % DIGITS.len()];
    (0..width).rev().map(digit).map(char::from)
}
