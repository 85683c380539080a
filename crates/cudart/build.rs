//! Gives the library a build id, by which the cache tells its generated code from another build's.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--build-id");
    // Its threads and its exit handler outlast any `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
