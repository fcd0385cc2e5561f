//! The worked example in `examples/vehicles`, as its README tells it.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::harness::{Db, Process};

#[test]
fn three_layers_give_one_vehicle_for_each_type_number() {
    let (example, dir) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/vehicles"), TempDir::new().unwrap());
    fs::create_dir(dir.path().join("parts")).unwrap();
    for file in ["onefold.toml", "experts.csv", "parts/2026-01.txt"] {
        fs::copy(example.join(file), dir.path().join(file)).unwrap();
    }
    let [tyres, store] = ["tyres.db", "onefold.db"]
        .map(|file| Db::new(&format!("sqlite:{}", dir.path().join(file).display())));
    tyres.run(&fs::read_to_string(example.join("tyres.sql")).unwrap());
    Process::spawn(dir.path(), &["run", "--once"]).succeeds();

    let rows = store
        .rows("SELECT ktype, model, drive, weight, power, displacement, brakes FROM vehicle ORDER BY ktype");
    let rows: Vec<String> = rows
        .into_iter()
        .map(|row| row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("|"))
        .collect();
    let expected = [
        "18586|Škoda Fabia|FWD|990|47|1.198|HYDRAULIC",
        "20413|Škoda Octavia|FWD|1412.5|110|1.968|HYDRAULIC",
        "31007|BMW 320d|RWD||135|1.995|OTHER",
        "44120|Tatra Phoenix 6×6|||340|12.9|PNEUMATIC",
    ];
    assert_eq!(rows, expected);
    let ids = store.column("SELECT id FROM vehicle ORDER BY ktype");
    assert_eq!(tyres.column("SELECT vehicle_id FROM car ORDER BY type_number"), ids[..3]);

    let experts = dir.path().join("experts.csv");
    fs::write(&experts, fs::read_to_string(&experts).unwrap().replace("FWD", "")).unwrap();
    Process::spawn(dir.path(), &["run", "--once"]).succeeds();
    assert_eq!(store.value(&format!("SELECT drive FROM vehicle WHERE id = {}", ids[0])).unwrap(), "AWD");
}
