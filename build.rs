//! Compiles `proto/` with `protox`, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let messages = protox::compile(["handles.proto", "session.proto"], ["proto"])?;
    prost_build::Config::new().bytes(["."]).compile_fds(messages)?;

    // What gRPC reflection serves.
    let service = protox::compile(["flight.proto"], ["proto"])?;
    let out_dir = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("flight_descriptors.bin"), prost::Message::encode_to_vec(&service))?;
    Ok(())
}
