//! Generates the stubs. protox compiles the protos, so no protoc has to be installed.

const PROTOS: &str = "../../protos";
const SERVICES: [&str; 4] = ["chat", "inference", "parser", "tokenizer"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={PROTOS}");
    let files = SERVICES.map(|service| format!("tercet/v1/{service}.proto"));
    tonic_prost_build::configure()
        .build_server(false)
        .compile_fds(protox::compile(files, [PROTOS])?)?;
    Ok(())
}
