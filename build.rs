//! On Linux, stands a small static library in for `libOpenCL`, so that programs link without
//! an OpenCL package and start without a loader. See `src/backend/opencl/loader.c`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(all(feature = "opencl", not(feature = "link-opencl")))]
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        const LOADER: &str = "src/backend/opencl/loader.c";
        println!("cargo::rerun-if-changed={LOADER}");
        // cl-sys already asks for `-lOpenCL`; all that is missing is where to find ours.
        cc::Build::new().file(LOADER).cargo_metadata(false).compile("OpenCL");
        let folder = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
        println!("cargo::rustc-link-search=native={folder}");
    }
}
