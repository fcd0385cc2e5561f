//! The fuzz targets' seeds.

use std::fs;
use std::path::Path;

/// A seed that is refused at once would leave its decoder unfuzzed. One named `refused-` is meant to be.
#[test]
fn every_fuzz_target_understands_its_seeds() {
    for (name, target) in onefold_fuzz::TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name);
        for seed in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let is_understood = target(&fs::read(seed.path()).unwrap()).is_some();
            assert!(is_understood || seed.file_name().to_string_lossy().starts_with("refused-"), "{seed:?}");
        }
    }
}
