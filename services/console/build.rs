fn main() {
    // They are compiled in, and Cargo does not know that by itself.
    println!("cargo::rerun-if-changed=templates");
    println!("cargo::rerun-if-changed=assets");
}
