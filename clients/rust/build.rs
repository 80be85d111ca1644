//! Generates the stubs. protox compiles the protos, so no protoc has to be installed.

const PROTOS: &str = "../../protos";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={PROTOS}");
    let files = std::fs::read_dir(format!("{PROTOS}/tercet/v1"))?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()?;
    tonic_prost_build::configure()
        .build_server(false)
        .compile_fds(protox::compile(files, [PROTOS])?)?;
    Ok(())
}
