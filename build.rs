//! Compiles `proto/` with `protox`, so that building needs no `protoc`, and lists the files of the web page.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let messages = protox::compile(["handles.proto", "session.proto"], ["proto"])?;
    prost_build::Config::new().bytes(["."]).compile_fds(messages)?;

    // What gRPC reflection serves.
    let service = protox::compile(["flight.proto"], ["proto"])?;
    let out_dir = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("flight_descriptors.bin"), prost::Message::encode_to_vec(&service))?;
    std::fs::write(out_dir.join("page_assets.rs"), page_assets()?)?;
    Ok(())
}

/// An array of each file's path on the server, its content type and its text.
fn page_assets() -> std::io::Result<String> {
    const FOLDER: &str = "src/protocol/http/page";
    println!("cargo::rerun-if-changed={FOLDER}");
    let mut assets = Vec::new();
    for file in std::fs::read_dir(FOLDER)? {
        let name = file?.file_name().to_string_lossy().into_owned();
        let content_type = match name.rsplit('.').next() {
            Some("css") => "text/css",
            Some("js") => "text/javascript",
            Some("svg") => "image/svg+xml",
            _ => continue,
        };
        let text = format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/{FOLDER}/{name}"))"#);
        assets.push(format!(r#"("/{name}", "{content_type}", {text})"#));
    }
    assets.sort();
    Ok(format!("[{}]", assets.join(", ")))
}
