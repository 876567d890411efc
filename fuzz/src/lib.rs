//! Hands the targets to libFuzzer.

pub mod targets;

#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::sow(env!("CARGO_BIN_NAME"), &$crate::targets::$name), |bytes: &[u8]| {
            ($crate::targets::$name.run)(bytes);
        });
    };
}

/// Adds a target's seeds to its corpus, before libFuzzer reads that.
pub fn sow(name: &str, target: &targets::Target) {
    let corpus = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(name);
    std::fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in (target.seeds)().into_iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}
