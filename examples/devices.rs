//! Lists the devices, and says why no GPU is used if none is.
//!
//!     cargo run --release --example devices

use ndfuse::Device;

fn main() {
    let best = Device::try_best();
    for (index, device) in Device::all().iter().enumerate() {
        let query = index.checked_sub(1).map_or("host".into(), |number| format!("opencl:{number}"));
        let kind = if device.is_gpu() { "GPU" } else { "CPU" };
        let mark = if best.as_ref().is_ok_and(|best| best == device) { "  <- Device::best()" } else { "" };
        println!("{query:<9} {kind}  {device}{mark}");
    }
    if let Some(why) = best.err().or(Device::find("gpu").err()) {
        println!("\n{why}");
    }
}
