unsafe extern "C" {
    safe fn filled_sum(threads: i32) -> i32;
    safe fn squared(value: i32) -> i32;
}

fn main() {
    let threads = std::env::args().nth(1).map_or(100, |word| word.parse().unwrap());
    println!("{} {}", filled_sum(threads), squared(7));
}
