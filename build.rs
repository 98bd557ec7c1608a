//! Lets programs link without an OpenCL SDK.
//!
//! `cl-sys` asks the linker for a library called `OpenCL`. The crate defines all of its functions itself, in
//! `src/backend/opencl/loader`, so the linker is given an empty one. Apple's systems always have the real one.

use std::env::var;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(forward_opencl)");
    if cfg!(all(feature = "opencl", not(feature = "link-opencl")))
        && var("CARGO_CFG_TARGET_VENDOR")? != "apple"
    {
        let folder = var("OUT_DIR")?;
        let name = if var("CARGO_CFG_TARGET_ENV")? == "msvc" { "OpenCL.lib" } else { "libOpenCL.a" };
        std::fs::write(std::path::Path::new(&folder).join(name), "!<arch>\n")?;
        println!("cargo::rustc-link-search=native={folder}");
        println!("cargo::rustc-cfg=forward_opencl");
    }
    Ok(())
}
