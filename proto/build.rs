fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=onefold");
    let files = protox::compile(["onefold/v1/changes.proto", "onefold/v1/golden.proto"], ["."])?;
    Ok(prost_build::compile_fds(files)?)
}
