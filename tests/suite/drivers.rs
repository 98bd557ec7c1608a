//! What happens when a driver is faulty, or its settings are.

use ndfuse::prelude::*;

use crate::support::*;

/// PoCL, which takes further options for its compiler from the environment, if it is the only driver.
fn pocl() -> Option<Device> {
    let [device] = &Device::all()[1..] else { return None };
    ["pthread-", "cpu-"].iter().any(|start| device.name().starts_with(start)).then(|| device.clone())
}

#[test]
fn best_passes_over_a_faulty_driver_and_remembers_it() {
    let Some(device) = pocl() else { return };
    if !is_child() {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("cache");
        let usual = [("NDFUSE_DEVICE", "opencl"), ("NDFUSE_CACHE_DIR", folder.to_str().unwrap())];
        // This has the driver round halves the wrong way.
        let fault = ("POCL_EXTRA_BUILD_FLAGS", "-D_cl_vstore_half_rte=_cl_vstore_half_rtz");
        passed(spawn_self(&[&usual[..], &[fault]].concat()));
        // Without the fault, only the stored verdict can say the same.
        passed(spawn_self(&usual));
        return;
    }
    let why = Device::try_best().unwrap_err().to_string();
    assert!(why.contains(device.name()) && why.contains("gets math functions"), "{why}");
    assert!(Device::best().is_host());
    assert_eq!(Device::find(device.name()).unwrap(), device);
    assert_eq!(device.stats().programs_built, 0);
}

#[test]
fn a_bad_default_type_for_ocl_hides_no_device() {
    let count = format!("{} devices", Device::all().len());
    if is_child() {
        return println!("{count}");
    }
    assert!(passed(spawn_self(&[("OCL_DEFAULT_DEVICE_TYPE", "graphics")])).contains(&count));
}
